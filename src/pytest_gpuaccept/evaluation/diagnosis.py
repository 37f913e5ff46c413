"""Put a finding down to a cause, by the groups' rules. A rule states only what the measurements show."""

from collections.abc import Callable
from dataclasses import replace

from pytest_gpuaccept.core import Finding, advise, msg, registry
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.group import SHARED_SPEED, Rule, Symptoms
from pytest_gpuaccept.core.host_load import BUSY_HOST_RANK
from pytest_gpuaccept.core.record import Case, Measurement, Run
from pytest_gpuaccept.evaluation.disturbance import put_down_to_the_host
from pytest_gpuaccept.evaluation.limits import evaluate_measurement
from pytest_gpuaccept.names import Kind


def diagnose(
    run: Run,
    case: Case,
    finding: Finding,
    own: list[Measurement],
    recorded_by: Callable[[Case], list[Measurement]],
    only: Kind | None = None,
) -> Finding:
    """`own` are the case's evaluated measurements; `recorded_by` gives those of another case."""
    rules = [rule for rule in registry().rules if only is None or (rule.kind == only and not rule.waivable)]
    if of_the_host := put_down_to_the_host(run, finding, own):
        rules = [rule for rule in rules if rule.rank < BUSY_HOST_RANK]

    def symptoms(card: Card, related: list[Case]) -> Symptoms:
        borrowed = (m for other in related for m in recorded_by(other) if m.card == card.name)
        measurements = [*(m for m in own if m.card == card.name), *(evaluate_measurement(run, m)[0] for m in borrowed)]
        return Symptoms(run, card, measurements)

    if card := run.card(finding.subject):
        alone = []
        if len(case.cards) > 1 and card.name not in case.loaded:
            # A comparison of cards rests on the load that each card's own case recorded.
            wanted = (case.group, case.variant, [card.name])
            alone = [c for c in run.cases if c.loaded and (c.group, c.variant, c.cards) == wanted][:1]
        seen = symptoms(card, alone)
        if explained := _by_rules(rules, finding, seen):
            return explained
        finding = _with_operating_point(finding, seen)
    elif finding.symptom in SHARED_SPEED:
        # One load serves a pair both ways, and is recorded with the first case.
        reverse = [c for c in run.cases if (c.check, c.cards) == (case.check, case.cards[::-1]) and c.id != case.id]
        for card in filter(None, map(run.card, case.cards)):
            if explained := _by_rules(rules, finding, symptoms(card, reverse)):
                text = msg("{subject}: {text}", subject=finding.subject, text=finding.text)
                return replace(explained, subject=card.subject, text=text)
    if of_the_host:
        return of_the_host
    for group in registry().groups.values():
        if group.explain and not finding.cause:
            finding = group.explain(run, case, finding)
    return finding


def with_vendor_remedy(finding: Finding, card: Card | None) -> Finding:
    better = card and registry().vendors[card.vendor].remedy(finding.code, card, finding.params)
    return replace(finding, remedy=better) if better else finding


def _by_rules(rules: list[Rule], finding: Finding, seen: Symptoms) -> Finding | None:
    for rule in rules:
        if finding.symptom in rule.explains and (found := rule.shows(seen)):
            explained = replace(finding, cause=rule.cause, kind=rule.kind or finding.kind, **found._asdict())
            return with_vendor_remedy(explained, seen.card)
    return None


def _with_operating_point(finding: Finding, seen: Symptoms) -> Finding:
    """Where nothing explains a slow card, its clock, power and temperature are the first clues."""
    if finding.symptom != "speed" or not (clock := seen.shown("load.clock_mean")):
        return finding
    readings = (seen.shown("load.power_mean"), seen.shown("load.temp_edge_peak", "load.temp_junction_peak"))
    held = msg("The clock held {clock}", clock=clock)
    if state := list(filter(None, readings)):
        held = msg("The clock held {clock} at {state:and}", clock=clock, state=state)
    return replace(finding, remedy=advise(finding.action, "{text}. {advice}", text=held, advice=finding.remedy))
