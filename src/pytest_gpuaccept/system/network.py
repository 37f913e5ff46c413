"""Which of this host's interfaces leads to another host."""

import fcntl
import socket
import struct
from contextlib import suppress

_SIOCGIFADDR = 0x8915


def interface_towards(address: str) -> str | None:
    """By the kernel's own choice of route; nothing is sent."""
    with suppress(OSError, UnicodeError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((address, 9))
        own = probe.getsockname()[0]
        if own.startswith("127."):
            return "lo"
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                request = struct.pack("256s", name.encode())
                if socket.inet_ntoa(fcntl.ioctl(probe, _SIOCGIFADDR, request)[20:24]) == own:
                    return name
    return None
