"""Which hosts are paired, and which is at fault when a pair fails. No I/O: the caller runs the tests."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_gpuaccept.fleet.cross_host import HostResult

Pair = tuple[str, str]


@dataclass(frozen=True)
class PairResult:
    pair: Pair
    by_host: dict[str, HostResult]

    @property
    def passed(self) -> bool:
        """A test in which a host judged nothing has neither passed nor failed."""
        return not self.failed and all(result.judged_anything for result in self.by_host.values())

    @property
    def failed(self) -> bool:
        return any(result.failure for result in self.by_host.values())

    @property
    def gave_no_value(self) -> bool:
        return self.failed and not any(result.measured for result in self.by_host.values())

    def partner_of(self, host: str) -> str:
        return self.pair[self.pair[0] == host]


class Assessment(NamedTuple):
    # `unclear`: it failed, and no host is known to be good.
    state: Literal["good", "at fault", "unclear", "untested"]
    # Those that reflect on this host, and not on a partner's fault.
    results: list[PairResult]
    all_results: list[PairResult]
    # Failures between two good hosts.
    bad_links: list[PairResult]


_History = dict[str, list[PairResult]]


def rounds(hosts: Sequence[str], count: int | None) -> Iterator[list[Pair]]:
    """Of a round robin, spread over it so that partners come from far apart. With no count, every pair is tested."""
    slots: list[str | None] = [*hosts, *[None] * (len(hosts) % 2)]
    turns = len(slots) - 1
    count = min(count or turns, turns) if len(hosts) > 1 else 0
    for turn in (number * turns // count for number in range(count)):
        pairs = [(slots[turn], slots[-1])]
        pairs += [(slots[(turn + step) % turns], slots[(turn - step) % turns]) for step in range(1, len(slots) // 2)]
        yield [(first, second) for first, second in pairs if first and second]


def isolate_faults(
    hosts: Sequence[str], count: int | None, run_round: Callable[[list[Pair]], list[PairResult]]
) -> dict[str, Assessment]:
    history: _History = {host: [] for host in hosts}
    planned = rounds(hosts, count)
    while pairs := next(planned, None) or _with_good_partners(history) or _retries(history):
        for result in run_round(pairs):
            for host in result.pair:
                history[host].append(result)
    good = _good(history)
    return {host: _assess(host, results, good) for host, results in history.items()}


def _good(history: _History) -> dict[str, None]:
    return {host: None for host, results in history.items() if any(result.passed for result in results)}


def _with_good_partners(history: _History) -> list[Pair]:
    """A host that has passed with no one is tried until it has failed with two, of which one is good."""
    good, pairs = _good(history), []
    free = list(good)
    for host in (host for host in history if host not in good):
        met = {result.partner_of(host) for result in history[host]}
        if (len(met) < 2 or met.isdisjoint(good)) and (partner := next((one for one in free if one not in met), None)):
            free.remove(partner)
            pairs.append((host, partner))
    return pairs


def _retries(history: _History) -> list[Pair]:
    """Two good hosts that could not even start may only have found a TCP port in use."""
    good, busy, pairs = _good(history), set[str](), []
    for pair in (result.pair for host in good for result in history[host] if result.gave_no_value):
        first_try = sum(other.pair == pair for other in history[pair[0]]) == 1
        if first_try and busy.isdisjoint(pair) and all(host in good for host in pair):
            busy.update(pair)
            pairs.append(pair)
    return pairs


def _assess(host: str, results: list[PairResult], good: dict[str, None]) -> Assessment:
    latest = {result.pair: result for result in results}.values()
    failed = [result for result in latest if result.failed]
    with_good_hosts = [result for result in failed if result.partner_of(host) in good]
    if host in good:
        return Assessment("good", [result for result in latest if result.passed], results, with_good_hosts)
    if with_good_hosts:
        return Assessment("at fault", with_good_hosts, results, [])
    return Assessment("unclear" if failed else "untested", failed, results, [])
