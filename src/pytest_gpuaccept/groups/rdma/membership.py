"""Which RDMA ports are the compute fabric. Storage and management adapters can be the same model at the same rate."""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_gpuaccept.core import Port, grouped
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.groups.rdma.settings import RdmaSite


class Fabric(NamedTuple):
    ports: list[Port]
    # Those that may belong to it or may not, where that decides the verdict.
    in_doubt: list[Port]

    @property
    def names(self) -> set[str]:
        return {port.name for port in self.ports}


def fabric_of(ports: Sequence[Port], profile: Profile) -> Fabric:
    if (named := profile.site.of(RdmaSite).rdma_ports) is not None:
        return Fabric([port for port in ports if any(map(port.is_named, named))], [])
    choice = _Choice([port for port in ports if not port.manages_switches], profile.expect.rdma_rate or 0)
    count = profile.expect.rdma_ports
    return choice.counted(count) if count and choice.ports else choice.uncounted()


class _Choice:
    def __init__(self, ports: list[Port], rate: float) -> None:
        self.ports, self._rate = ports, rate

    def counted(self, count: int) -> Fabric:
        """A port that is down or slow is in it where too few are left without it."""
        kinds = list(grouped(((port.board, port.link_layer), port) for port in self.ports).values())
        # Adapters whose links are all up, and all slower, serve another network.
        kinds = [own for own in kinds if not all(port.has_link and not self._is_sound(port) for port in own)] or kinds

        def likeness(own: list[Port]) -> tuple[int, bool, int]:
            return len(_beside_cards(own)), len(own) == count, len(own)

        best = max(map(likeness, kinds))
        alike = [port for own in kinds if likeness(own) == best for port in own]
        near = _beside_cards(alike) or alike
        sound, suspects = self._sound(near), self._suspects(near)
        if len(sound) >= count:
            return Fabric(sound, suspects)
        # They could be the missing ones: of another model, on root ports of their own, or set to another link layer.
        layers, boards = {port.link_layer for port in near}, {port.board for port in near}
        others = self._sound([port for port in self.ports if port not in near])
        fillers = [port for port in others if port.link_layer in layers or (port.beside and port.board in boards)]
        fillers = fillers if len(near) < count else []
        rivals = [port for port in others if port.beside or not best[0]] if not sound else []
        if stand_ins := fillers if len(sound + fillers) >= count else rivals if len(rivals) >= count else []:
            return Fabric(sound + stand_ins, suspects + stand_ins)
        return Fabric(sound + suspects if len(sound + suspects) >= count else near, [])

    def uncounted(self) -> Fabric:
        """Nothing says how many were ordered, so a port that is down may only lack its cable."""
        sound = self._sound(self.ports)
        boards = {port.board for port in _beside_cards(sound) or sound}
        active = [port for port in self.ports if port.active and (port.board in boards or not boards)]
        alike = [port for port in _beside_cards(self.ports) if port.board in boards]
        return Fabric(active, [port for port in self._suspects(alike) if port not in active])

    def _is_sound(self, port: Port) -> bool:
        return port.has_link and (port.rate or 0) >= self._rate

    def _sound(self, ports: list[Port]) -> list[Port]:
        return list(filter(self._is_sound, ports))

    def _suspects(self, ports: list[Port]) -> list[Port]:
        """The second port of an adapter is often left without a cable."""
        working = {port.adapter for port in self._sound(ports)}
        return [port for port in ports if port.adapter not in working]


def _beside_cards(ports: list[Port]) -> list[Port]:
    return [port for port in ports if port.beside]
