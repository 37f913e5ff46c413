"""`gpuaccept serve-rdma ADDRESS`"""

import argparse
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

from pytest_gpuaccept.cli import options
from pytest_gpuaccept.core import BadInput
from pytest_gpuaccept.groups.rdma.adapters import Adapters
from pytest_gpuaccept.groups.rdma.endpoints import Endpoints
from pytest_gpuaccept.groups.rdma.lobby import Lobby
from pytest_gpuaccept.groups.rdma.peer import PeerServer
from pytest_gpuaccept.groups.rdma.settings import RdmaSite
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.system.pci import PciBus

# Longer than a whole burn-in takes to reach the rdma group.
_IDLE_HOURS = 6


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address", metavar="ADDRESS", help="this host's name or IPv4 address, on which to listen")
    parser.add_argument("--hw-profile", default="generic", metavar="NAME|PATH", help="for its [site]")
    options.add_overrides(parser)
    parser.add_argument("--hw-sysroot", metavar="DIR", type=Path, default=Path("/"), help="read sys/ below DIR")
    parser.set_defaults(command=run)


def run(arguments: argparse.Namespace) -> int:
    profile, bus = load_profile(arguments.hw_profile, arguments.hw_set), PciBus(arguments.hw_sysroot)
    address, number, adapters = arguments.address, profile.site.of(RdmaSite).rdma_peer_port, Adapters(bus)
    log = partial(print, flush=True)
    if not adapters.ports():
        raise BadInput("this host has no RDMA port to serve")
    try:
        if socket.gethostbyname(address).startswith("127.") and not address.startswith(("127.", "localhost")):
            raise BadInput(f"on this host {address} is a loopback address, which no peer can reach; give another")
        listener = socket.create_server((address, number))
    except (OSError, TypeError, ValueError) as error:
        raise BadInput(f"cannot listen on {address}, port {number}: {error}") from None
    with listener, Lobby(listener, log) as lobby, suppress(KeyboardInterrupt):
        log(f"Serving {', '.join(map(str, adapters.ports()))} on {address}, port {number}; Ctrl-C ends it.")
        PeerServer(lobby, Endpoints(profile, bus), adapters.ports, log).serve(3600 * _IDLE_HOURS)
    return 0
