"""Which RDMA ports a profile counts as the fabric, and what follows for a run that tested other ports."""

from collections import Counter
from collections.abc import Sequence

from pytest_gpuaccept.core import Action, Message, Port, Problem, advise, join, msg
from pytest_gpuaccept.core.group import Evidence
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.groups.rdma.settings import RdmaSite

_CHECK_THE_NAMES = advise(Action.INSPECT, "Look at the adapters, and at site.rdma_ports.")


def fabric_of(ports: Sequence[Port], profile: Profile) -> set[str]:
    """By name. A port that is down or slow is suspected only while the count falls short without it."""
    named, count, rate = profile.site.of(RdmaSite).rdma_ports, profile.expect.rdma_ports, profile.expect.rdma_rate or 0
    chosen = [port for port in ports if port.active and (port.rate or 0) >= rate]
    if named is not None:
        chosen = [port for port in ports if any(map(port.is_named, named))]
    elif count is None:
        # With no count, only the rate separates the fabric from a slower management network.
        boards = {port.board for port in chosen}
        chosen = [port for port in ports if port.active and (port.board in boards or not boards)]
    elif ports and len(chosen) < count:
        ((usual, _),) = Counter(port.board for port in chosen or ports).most_common(1)
        chosen += [port for port in ports if port.board == usual]
    return {port.name for port in chosen}


def review_count(evidence: Evidence) -> None:
    if not evidence.measurements:
        return
    ports, profile = evidence.run.ports, evidence.run.profile
    fabric = fabric_of(ports, profile)
    states = ({"port": one, "state": str(one.state), "rate": one.rate or 0} for one in ports if one.name not in fabric)
    others = join(msg("{port} is {state}, at {rate:g} Gb/s", **state) for state in states)
    evidence.measurements = [m.replace(value=float(len(fabric)), detail=others) for m in evidence.measurements]
    named = profile.site.of(RdmaSite).rdma_ports or ()
    if absent := [name for name in named if not any(port.is_named(name) for port in ports)]:
        message = msg("there is no port {ports}", ports=absent)
        evidence.problems.append(Problem("evidence", "missing_port", message, _CHECK_THE_NAMES))
    elif not (fabric or profile.expect.rdma_ports):
        message = msg("no evidence: no RDMA port is active")
        evidence.problems.append(Problem("evidence", "unsupported", message, _CHECK_THE_NAMES))
    evidence.problems += _untested(evidence.run)


def review_port(evidence: Evidence) -> None:
    if evidence.case.port not in fabric_of(evidence.run.ports, evidence.run.profile):
        evidence.ignored.add(evidence.case.port)
        evidence.problems, evidence.not_applicable = [], msg("the port is not in this profile's fabric")


def review_cross_node(evidence: Evidence) -> None:
    run, peer = evidence.run, evidence.run.profile.site.of(RdmaSite).rdma_peer
    if peer and run.rejudged and run.rejudged.site and peer != run.rejudged.site.of(RdmaSite).rdma_peer:
        message = msg("the port was not tested against {peer}, which site.rdma_peer names", peer=peer)
        evidence.problems = [one for one in evidence.problems if one.kind == "hardware"] + [_needs_new_run(message)]
    review_port(evidence)


def review_run(evidence: Evidence) -> None:
    """For the last reading of the counters, and for a run that tested ports without counting them."""
    run = evidence.run
    evidence.ignored |= {port.name for port in run.ports} - fabric_of(run.ports, run.profile)
    selected = {case.check for case in run.cases if case.selected and case.group == "rdma"}
    if selected and "test_port_count" not in selected:
        evidence.problems += _untested(run)


def upgrade(run: Run) -> None:
    """The check used to record the problems that `review_count` now derives."""
    counted = {measured.check for measured in run.measurements if measured.metric == "rdma.ports"}
    for case in (case for case in run.cases if case.id in counted):
        case.problems = [problem for problem in case.problems if problem.cause not in ("missing_port", "unsupported")]


def _untested(run: Run) -> list[Problem]:
    fabric, named = fabric_of(run.ports, run.profile), run.profile.site.of(RdmaSite).rdma_ports
    if not (ports := [port for port in run.ports if port.name in fabric and not port.in_fabric]):
        return []
    keys = ["site.rdma_ports"] if named else ["expect.rdma_ports", "expect.rdma_rate"]
    message = msg("{ports} was not tested, but is in the fabric according to {keys:and}", ports=ports, keys=keys)
    return [_needs_new_run(message)]


def _needs_new_run(message: Message) -> Problem:
    return Problem("evidence", "other_settings", message, advise(Action.RETEST, "Run again under this profile."))
