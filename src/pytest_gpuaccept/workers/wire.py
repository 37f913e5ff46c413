"""Length-prefixed pickles over a socket, so that the socket's timeout bounds every exchange."""

import io
import pickle
import socket
import struct
from typing import Any

_LENGTH = struct.Struct("!Q")


class _WithoutTorch(pickle.Pickler):
    """Unpickling anything of torch's would import torch into pytest."""

    def reducer_override(self, value: Any) -> Any:
        if any(kind.__module__ == "torch" and kind.__name__ == "Tensor" for kind in type(value).__mro__):
            plain = value.tolist()
            return type(plain), (plain,)
        if type(value).__module__.partition(".")[0] == "torch" and not callable(value):
            return (tuple, (list(value),)) if isinstance(value, tuple) else (str, (str(value),))
        return NotImplemented


def encode(message: object) -> bytes:
    buffer = io.BytesIO()
    _WithoutTorch(buffer).dump(message)
    return _LENGTH.pack(buffer.tell()) + buffer.getvalue()


def receive(connection: socket.socket) -> bytes:
    (length,) = _LENGTH.unpack(_read(connection, _LENGTH.size))
    return _read(connection, length)


def _read(connection: socket.socket, count: int) -> bytes:
    data = bytearray()
    while len(data) < count:
        if not (part := connection.recv(min(count - len(data), 2**20))):
            raise EOFError
        data += part
    return bytes(data)
