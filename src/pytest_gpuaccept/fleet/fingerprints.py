"""Like cards on the same software give the same bits, on whichever host."""

from collections.abc import Iterator, Sequence

from pytest_gpuaccept.core import HOST, Action, Problem, Subject, advise, grouped, msg
from pytest_gpuaccept.core.remedies import REPLACE_CARD
from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.summary import HostSummary

_LOOK_CLOSER = advise(
    Action.INSPECT, "Compare these hosts' libraries and environment, and test their cards beside a further host."
)


def differing_hosts(hosts: Sequence[HostSummary]) -> dict[str, list[Problem]]:
    """By each one's token. Only the first result in which a part differs is named."""
    found: dict[tuple[str, str], Problem] = {}
    for token, problem in _problems(hosts):
        found.setdefault((token, problem.subject), problem)
    return grouped((token, problem) for (token, _), problem in found.items())


def _problems(hosts: Sequence[HostSummary]) -> Iterator[tuple[str, Problem]]:
    alike = grouped((one.peers, (one.value, (host, one.subject))) for host in hosts for one in host.fingerprints)
    for peers, results in alike.items():
        sides = sorted(grouped(results).values(), key=len, reverse=True)
        names = {host.name for side in sides for host, _ in side}
        if len(sides) == 1 or len(names) == 1:
            continue
        has_majority = 2 * len(sides[0]) > len(results)
        for side in sides[has_majority:]:
            others = fold(host.name for other in sides if other is not side for host, _ in other)
            params = {"metric": peers.metric, "count": len(results) - len(side), "hosts": others}
            for host, card in side:
                # Two cards do not fail alike, so a result that several share comes from their software.
                if has_majority and len(side) == 1:
                    message = msg("its {metric} differs from that of {count} like cards, on {hosts}", **params)
                    yield host.token, Problem("hardware", "wrong_arithmetic", message, REPLACE_CARD, Subject(card))
                else:
                    message = msg("{metric} differs from that on {hosts}, and nothing shows which is right", **params)
                    yield host.token, Problem("evidence", "fingerprints_differ", message, _LOOK_CLOSER, HOST)
