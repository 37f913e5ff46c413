"""The other host's end of a cross-node test, and how to ask for it. Each message is one line of JSON.

The client asks for one test on one port; the peer starts its end, and answers when that listens; the client says
when it is through; the peer answers with all that its end printed. Nothing that is asked becomes a word of a
command, but for two bounded numbers.
"""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from pytest_gpuaccept.core.errors import Fault, Unavailable, missing_evidence, nearest_hint
from pytest_gpuaccept.core.ports import Port
from pytest_gpuaccept.groups.rdma.endpoints import Ends, Traffic
from pytest_gpuaccept.system.program import Output

_LONGEST_LINE = 2**25
_LONGEST_REQUEST = 1024
_TO_ASK_SECONDS = 10
_SERVE = "Run `gpuaccept serve-rdma ADDRESS` there, and look at site.rdma_peer_port and any firewall."


class _Request(BaseModel):
    traffic: Traffic
    port: str


class _Answer(BaseModel):
    refusal: str = ""
    # The TCP port of perftest's server, or the LID for ibping.
    number: int = 0
    # Of all the peer's adapters.
    guids: list[str] = []
    output: Output | None = None


@dataclass
class RemoteEnd:
    address: str
    number: int
    guids: list[str]
    # Set once the client is through.
    output: Output | None = None


@contextmanager
def remote_end(peer: str, tcp_port: int, port: str, traffic: Traffic, deadline: float) -> Iterator[RemoteEnd]:
    try:
        with socket.socket() as connection, connection.makefile("rb") as lines:
            connection.settimeout(_TO_ASK_SECONDS)
            connection.connect((peer, tcp_port))
            connection.settimeout(deadline)
            _send(connection, _Request(traffic=traffic, port=port))
            answer = _Answer.model_validate_json(lines.readline(_LONGEST_LINE))
            if answer.refusal:
                raise missing_evidence("peer_refused", f"{peer} cannot serve {traffic.test}: {answer.refusal}")
            yield (end := RemoteEnd(connection.getpeername()[0], answer.number, answer.guids))
            connection.sendall(b"\n")
            end.output = _Answer.model_validate_json(lines.readline(_LONGEST_LINE)).output
    except (OSError, UnicodeError, ValidationError) as error:
        why = "it gave no answer that can be read" if isinstance(error, ValidationError) else error
        raise missing_evidence(
            "peer_unreachable", f"{peer} does not serve on port {tcp_port} ({why})", _SERVE
        ) from None


def serve(listener: socket.socket, ends: Ends, ports: Callable[[], Sequence[Port]], say: Callable[[str], None]) -> None:
    """One client at a time, until none has come for the listener's timeout."""
    with suppress(TimeoutError):
        while True:
            connection, (client, _) = listener.accept()
            try:
                with connection:
                    say(f"{client}: {_serve_one(connection, ends, ports())}")
            except OSError as error:
                say(f"{client}: {error}")


def _serve_one(connection: socket.socket, ends: Ends, ports: Sequence[Port]) -> str:
    with connection.makefile("rb") as lines:
        connection.settimeout(_TO_ASK_SECONDS)
        try:
            request = _Request.model_validate_json(lines.readline(_LONGEST_REQUEST))
            port = next((one for one in ports if request.port in (one.name, one.device)), None)
            if port is None:
                raise Unavailable(f"it has no such port{nearest_hint(request.port, [one.name for one in ports])}")
            number, server = ends.serve(request.traffic, port, connection.getsockname()[0])
        except (ValidationError, Fault, Unavailable) as error:
            refusal = "the request cannot be read" if isinstance(error, ValidationError) else str(error)
            _send(connection, _Answer(refusal=refusal))
            return refusal
        with server:
            guids = [one.guid for one in ports if one.guid]
            _send(connection, _Answer(number=number or port.lid or 0, guids=guids))
            connection.settimeout(server.deadline)
            lines.readline(1)
            _send(connection, _Answer(output=server.finish(ends_by_itself=request.traffic.test != "ping")))
    return f"{request.traffic.test} on {port}"


def _send(connection: socket.socket, message: BaseModel) -> None:
    connection.sendall(message.model_dump_json().encode() + b"\n")
