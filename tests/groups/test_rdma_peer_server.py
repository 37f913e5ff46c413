"""No client of `gpuaccept serve-rdma` holds up another. All are on loopback."""

import json
import select
import socket
import sys
import threading
from contextlib import ExitStack, suppress

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core import Fault
from pytest_gpuaccept.groups.rdma import lobby, peer
from pytest_gpuaccept.groups.rdma.adapters import Adapters
from pytest_gpuaccept.groups.rdma.endpoints import Endpoints, Traffic
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.system.pci import PciBus
from running import wait_until

TRAFFIC = Traffic(test="write_lat", size=2, iterations=5)
REQUEST = json.dumps({"traffic": TRAFFIC.model_dump(), "port": "mlx5_0"}).encode() + b"\n"
# As perftest does, it stops listening once its client has come. Its test then lasts until that client leaves.
PERFTEST = """\
import socket, sys
if "-p" in sys.argv:
    with socket.create_server(("127.0.0.1", int(sys.argv[sys.argv.index("-p") + 1]))) as listener:
        client, _ = listener.accept()
    client.recv(1)
    print("served")
"""


class Ended(BaseException):
    pass


class Served:
    def __init__(self, port, stack):
        self.port, self.stack, self.log, self.ending = port, stack, [], False

    def note(self, line):
        self.log.append(line)
        if self.ending:
            raise Ended

    def connect(self, says=b"", port=None):
        connection = self.stack.enter_context(socket.create_connection(("127.0.0.1", port or self.port), timeout=60))
        connection.sendall(says)
        return connection

    def session(self):
        return peer.remote_server("127.0.0.1", self.port, "mlx5_0", TRAFFIC, deadline=60)

    def whole_test(self):
        with self.session() as (_, reply):
            self.connect(port=reply.number).close()
        return reply.output.stdout


@pytest.fixture
def served(server, tmp_path, monkeypatch):
    """Every wait that could end a client's hold by itself is longer than any client here will wait."""
    monkeypatch.setattr(lobby, "REQUEST_SECONDS", 600)
    monkeypatch.setattr(peer, "_PATIENCE_SECONDS", 0.5)
    program = tmp_path / "ib_write_lat"
    program.write_text(f"#!{sys.executable} -SI\n{PERFTEST}")
    program.chmod(0o755)
    profile = load_profile("generic", [f"site.tools.perftest.path={tmp_path}", "workload.deadline=600"])
    bus = PciBus(server.root)

    def serve():
        with suppress(Ended), lobby.Lobby(listener, served.note) as clients:
            peer.PeerServer(clients, Endpoints(profile, bus), Adapters(bus).ports, served.note).serve(600)

    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        served = Served(listener.getsockname()[1], stack)
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield served
        served.ending = True
        served.connect(b"\n")
        stack.close()
        thread.join(60)


def test_clients_that_say_nothing_or_half_a_request_hold_up_nobody(served):
    silent = [served.connect(says) for says in (b"", REQUEST[:20]) * lobby.MOST_CLIENTS][:2]
    assert served.whole_test() == "served\n"
    # The oldest made room.
    assert silent[0].recv(1) == b""


def test_a_request_may_come_in_pieces_but_not_for_ever(served, monkeypatch):
    slow = served.connect(REQUEST[:20])
    assert json.loads(served.connect(b"x" * lobby.LONGEST_REQUEST).recv(4096))["refusal"]
    slow.sendall(REQUEST[20:])
    assert json.loads(slow.recv(4096))["number"]
    monkeypatch.setattr(lobby, "REQUEST_SECONDS", 0.3)
    trickling = served.connect()

    def dropped():
        with suppress(OSError):
            trickling.sendall(b" ")
        return "127.0.0.1: it sent no request in time" in served.log

    wait_until(dropped, seconds=30)


@pytest.mark.parametrize("ran_its_test", [False, True])
def test_a_client_that_falls_silent_loses_its_turn_and_gets_no_result(served, ran_its_test):
    def fall_silent():
        with served.session() as (_, reply):
            if ran_its_test:
                served.connect(port=reply.number).close()
            assert served.whole_test() == "served\n"

    with pytest.raises(Fault, match="silent while another waited") as lost:
        fall_silent()
    assert lost.value.problem.kind == "evidence"


def test_a_test_under_way_is_neither_cut_short_nor_joined_by_another(served):
    with served.session() as (_, reply):
        traffic = served.connect(port=reply.number)
        second = served.connect(REQUEST)
        assert not select.select([second], [], [], 2)[0]
        traffic.close()
    assert reply.output.stdout == "served\n"
    assert json.loads(second.recv(4096))["number"]


def test_a_name_that_is_a_loopback_address_is_refused(server, capsys):
    assert main(["serve-rdma", "2130706433", f"--hw-sysroot={server.root}"]) == 4
    assert "is a loopback address" in capsys.readouterr().err
