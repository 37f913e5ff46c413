"""Take in the clients of `gpuaccept serve-rdma`, and their requests, without waiting for any one of them."""

import selectors
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from pytest_gpuaccept.workers import clock

REQUEST_SECONDS = 10
LONGEST_REQUEST = 1024
MOST_CLIENTS = 256


@dataclass
class Client:
    connection: socket.socket
    address: str
    arrived: float
    line: bytes = b""


class Lobby(AbstractContextManager["Lobby"]):
    def __init__(self, listener: socket.socket, log: Callable[[str], None]) -> None:
        self._listener, self._log, self._selector = listener, log, selectors.PollSelector()
        # Those whose request is not yet whole, oldest first.
        self._clients: list[Client] = []
        listener.setblocking(False)
        self._selector.register(listener, selectors.EVENT_READ)

    def __exit__(self, *_: object) -> None:
        for client in self._clients:
            client.connection.close()

    def requests(self, timeout: float) -> list[Client]:
        """Those that have become whole. The caller closes their connections."""
        ready = [key.data for key, _ in self._selector.select(timeout)]
        whole = [client for client in ready if client and self._read(client)]
        if None in ready:
            self._accept()
        # The time is for the whole request, however it trickles in.
        while self._clients and (
            len(self._clients) > MOST_CLIENTS or clock.running() - self._clients[0].arrived > REQUEST_SECONDS
        ):
            self._drop(self._clients[0], "it sent no request in time")
        return whole

    def _accept(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            connection, (address, _) = self._listener.accept()
            connection.settimeout(REQUEST_SECONDS)
            self._clients.append(client := Client(connection, address, clock.running()))
            self._selector.register(connection, selectors.EVENT_READ, client)

    def _read(self, client: Client) -> bool:
        piece = b""
        with suppress(OSError):
            piece = client.connection.recv(LONGEST_REQUEST - len(client.line))
        client.line += piece
        if whole := b"\n" in piece or len(client.line) == LONGEST_REQUEST:
            self._forget(client)
        elif not piece:
            self._drop(client, "it left without a request")
        return whole

    def _drop(self, client: Client, why: str) -> None:
        self._forget(client)
        client.connection.close()
        self._log(f"{client.address}: {why}")

    def _forget(self, client: Client) -> None:
        self._selector.unregister(client.connection)
        self._clients.remove(client)
