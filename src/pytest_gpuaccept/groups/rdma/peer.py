"""The protocol between a cross-node test and `gpuaccept serve-rdma`. Each message is one line of JSON.

The client requests one test on one port; the peer starts its server, and replies once that listens; the client
reports when it is done; the peer replies with its server's output. Of a request, only two bounded numbers reach a
command line.
"""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from pydantic import BaseModel, ValidationError

from pytest_gpuaccept.core import Action, Fault, Message, Unavailable, advise, missing_evidence, msg, nearest_hint
from pytest_gpuaccept.core.interconnect import Port
from pytest_gpuaccept.groups.rdma.endpoints import Endpoints, Traffic
from pytest_gpuaccept.system.program import Output

_MAX_LINE = 2**25
_MAX_REQUEST = 1024
_REQUEST_SECONDS = 10
_SERVE = advise(
    Action.FIX_SETUP, "Run `gpuaccept serve-rdma ADDRESS` there, and look at site.rdma_peer_port and any firewall."
)


class _Request(BaseModel):
    traffic: Traffic
    port: str


class Reply(BaseModel):
    refusal: str = ""
    # The TCP port of perftest's server, or the LID for ibping.
    number: int = 0
    # Of all the peer's adapters.
    guids: list[str] = []
    output: Output | None = None


@contextmanager
def remote_server(
    peer: str, tcp_port: int, port: str, traffic: Traffic, deadline: float
) -> Iterator[tuple[str, Reply]]:
    """Yields the peer's numeric address and its reply, whose `output` is set once the client is done."""
    try:
        with socket.socket() as connection, connection.makefile("rb") as lines:
            connection.settimeout(_REQUEST_SECONDS)
            connection.connect((peer, tcp_port))
            connection.settimeout(deadline)
            _send(connection, _Request(traffic=traffic, port=port))
            reply = Reply.model_validate_json(lines.readline(_MAX_LINE))
            if reply.refusal:
                message = msg("{peer} cannot serve {test}: {why}", peer=peer, test=traffic.test, why=reply.refusal)
                raise missing_evidence("peer_refused", message)
            yield connection.getpeername()[0], reply
            connection.sendall(b"\n")
            reply.output = Reply.model_validate_json(lines.readline(_MAX_LINE)).output
    except (OSError, UnicodeError, ValidationError) as error:
        why = msg("its reply cannot be read") if isinstance(error, ValidationError) else error
        message = msg("{peer} does not serve on port {port} ({why})", peer=peer, port=tcp_port, why=why)
        raise missing_evidence("peer_unreachable", message, _SERVE) from None


def serve(
    listener: socket.socket, local: Endpoints, ports: Callable[[], Sequence[Port]], log: Callable[[str], None]
) -> None:
    """One client at a time, until none has come for the listener's timeout."""
    with suppress(TimeoutError):
        while True:
            connection, (client, _) = listener.accept()
            try:
                with connection:
                    log(f"{client}: {_serve_one(connection, local, ports())}")
            except OSError as error:
                log(f"{client}: {error}")


def _serve_one(connection: socket.socket, local: Endpoints, ports: Sequence[Port]) -> str:
    with connection.makefile("rb") as lines:
        connection.settimeout(_REQUEST_SECONDS)
        try:
            request = _Request.model_validate_json(lines.readline(_MAX_REQUEST))
            port = next((one for one in ports if request.port in (one.name, one.device)), None)
            if port is None:
                raise Unavailable(Message(f"it has no such port{nearest_hint(request.port, map(str, ports))}"))
            number, server = local.serve(request.traffic, port, connection.getsockname()[0])
        except (ValidationError, Fault, Unavailable) as error:
            refusal = "the request cannot be read" if isinstance(error, ValidationError) else str(error)
            _send(connection, Reply(refusal=refusal))
            return refusal
        with server:
            guids = [one.guid for one in ports if one.guid]
            _send(connection, Reply(number=number or port.lid or 0, guids=guids))
            connection.settimeout(server.deadline)
            client_finished = bool(lines.readline(1))
            output = server.finish(ends_by_itself=client_finished and request.traffic.test != "ping")
            _send(connection, Reply(output=output))
    return f"{request.traffic.test} on {port}"


def _send(connection: socket.socket, message: BaseModel) -> None:
    connection.sendall(message.model_dump_json().encode() + b"\n")
