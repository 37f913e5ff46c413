"""Which hosts meet, and whom to blame when a pair fails. No I/O: the caller makes the pairs meet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pytest_gpuaccept.fleet.steps import Step

Pair = tuple[str, str]


@dataclass(frozen=True)
class Trial:
    pair: Pair
    # `slow` stands for any value that was measured and fell short; `broken` for a test that gave none.
    outcome: Literal["passed", "slow", "broken", "void"]
    why: str = ""
    steps: dict[str, Step] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.outcome in ("slow", "broken")

    def partner_of(self, host: str) -> str:
        return self.pair[self.pair[0] == host]


@dataclass(frozen=True)
class Ruling:
    # `unclear`: it failed, and no host is known to be good. `unmet`: it met none.
    state: Literal["good", "at fault", "unclear", "unmet"]
    # Those that speak of this host, and not of a partner's fault.
    trials: list[Trial]
    met: list[Trial]
    # With hosts that are good, as this one is.
    bad_links: list[Trial] = field(default_factory=list)


# Makes the pairs of one round meet at once.
Meet = Callable[[list[Pair]], list[Trial]]


def rounds(hosts: Sequence[str], count: int | None) -> Iterator[list[Pair]]:
    """Of a round robin, spread over it so that partners come from far apart. With no count, every pair meets."""
    seats: list[str | None] = [*hosts, *[None] * (len(hosts) % 2)]
    turns = len(seats) - 1
    count = min(count or turns, turns) if len(hosts) > 1 else 0
    for turn in (number * turns // count for number in range(count)):
        pairs = [(seats[turn], seats[-1])]
        pairs += [(seats[(turn + step) % turns], seats[(turn - step) % turns]) for step in range(1, len(seats) // 2)]
        yield [(first, second) for first, second in pairs if first and second]


def investigate(hosts: Sequence[str], count: int | None, meet: Meet) -> dict[str, Ruling]:
    by_host: dict[str, list[Trial]] = {host: [] for host in hosts}

    def hold(pairs: list[Pair]) -> None:
        for trial in meet(pairs):
            for host in trial.pair:
                by_host[host].append(trial)

    for pairs in rounds(hosts, count):
        hold(pairs)
    while pairs := _with_good_partners(by_host) or _once_more(by_host):
        hold(pairs)
    good = _good(by_host)
    return {host: _ruling(host, trials, good) for host, trials in by_host.items()}


def _good(by_host: dict[str, list[Trial]]) -> dict[str, None]:
    return {host: None for host, trials in by_host.items() if any(trial.outcome == "passed" for trial in trials)}


def _with_good_partners(by_host: dict[str, list[Trial]]) -> list[Pair]:
    """A host that has passed with no one is tried until it has failed with two, of which one is good."""
    good, pairs = _good(by_host), []
    free = list(good)
    for host in (host for host in by_host if host not in good):
        met = {trial.partner_of(host) for trial in by_host[host]}
        if (len(met) < 2 or met.isdisjoint(good)) and (partner := next((one for one in free if one not in met), None)):
            free.remove(partner)
            pairs.append((host, partner))
    return pairs


def _once_more(by_host: dict[str, list[Trial]]) -> list[Pair]:
    """Two good hosts that could not even start may only have met a port in use."""
    good, busy, pairs = _good(by_host), set[str](), []
    for trial in (trial for host in good for trial in by_host[host] if trial.outcome == "broken"):
        first_try = sum(other.pair == trial.pair for other in by_host[trial.pair[0]]) == 1
        if first_try and busy.isdisjoint(trial.pair) and all(host in good for host in trial.pair):
            busy.update(trial.pair)
            pairs.append(trial.pair)
    return pairs


def _ruling(host: str, trials: list[Trial], good: dict[str, None]) -> Ruling:
    last = list({trial.pair: trial for trial in trials}.values())
    with_the_good = [trial for trial in last if trial.failed and trial.partner_of(host) in good]
    if host in good:
        return Ruling("good", [trial for trial in last if trial.outcome == "passed"], trials, with_the_good)
    if with_the_good:
        return Ruling("at fault", with_the_good, trials)
    failed = [trial for trial in last if trial.failed]
    return Ruling("unclear" if failed else "unmet", failed, trials)
