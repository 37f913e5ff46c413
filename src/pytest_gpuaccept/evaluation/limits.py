"""Hold a measurement against its limit, and say how it fell short."""

from collections.abc import Callable

from pytest_gpuaccept.evaluation.expectations import memory_range
from pytest_gpuaccept.core.metric import Metric
from pytest_gpuaccept.core.names import Level
from pytest_gpuaccept.core.profile import Limit, Profile
from pytest_gpuaccept.core.record import Finding, Measurement, Outcome, Run
from pytest_gpuaccept.core.units import format_number, format_quantity, format_span

_FROM_EXPECT: dict[str, tuple[str, Callable[[float], tuple[float, float | None]]]] = {
    "inventory.gpu_count": ("gpu_count", lambda count: (count, count)),
    "inventory.memory": ("memory", memory_range),
    "host.sockets": ("sockets", lambda count: (count, count)),
    "host.numa_nodes": ("numa_nodes", lambda count: (count, count)),
    # The kernel keeps 2 to 3% for itself, and one DIMM of 16 is 6%; TB is often meant as TiB.
    "host.memory": ("host_memory", lambda size: (0.95 * size, 1.10 * size)),
    "nvlink.active": ("links", lambda count: (count, None)),
    "rdma.ports": ("rdma_ports", lambda count: (count, None)),
    "rdma.rate": ("rdma_rate", lambda rate: (rate, None)),
}


def stated_limits(profile: Profile, metric: str) -> list[Limit] | None:
    """What the profile itself says; None where it is silent."""
    if metric in _FROM_EXPECT:
        key, bounds = _FROM_EXPECT[metric]
        if expected := getattr(profile.expect, key):
            low, high = bounds(expected)
            return [Limit(min=low, max=high, source=f"expect.{key}")]
    return profile.limits.get(metric)


def is_owed(run: Run, profile: Profile, metric: Metric, phase: str = "") -> bool:
    """Whether a run that lacks the measurement lacks evidence."""
    limits = _concerning(run, stated_limits(profile, metric.name) or [], phase)
    at_level = [limit for limit in limits if limit.when.level in (None, run.level)] or limits
    return any(limit.severity == "fail" and not limit.optional for limit in at_level)


def _concerning(run: Run, limits: list[Limit], phase: str) -> list[Limit]:
    """A limit on one phase, or one count of cards, asks nothing of another."""
    return [
        limit
        for limit in limits
        if limit.when.phase in (None, phase) and (limit.when.gpus is None or limit.when.gpus == len(run.tested_cards))
    ]


def _built_in(metric: Metric, reference: float | None) -> list[Limit]:
    match metric.built_in:
        case "always-zero":
            return [Limit(max=0, source="no profile lifts this")]
        case "zero":
            return [Limit(max=0, optional=True, source="built in")]
        case "warn-zero":
            return [Limit(max=0, optional=True, severity="warn", source="built in")]
        case "reference" if reference is not None:
            low, high = (None, reference) if metric.better == "lower" else (reference, None)
            return [Limit(min=low, max=high, optional=True, source="built in")]
    return []


def judge_measurement(
    run: Run, measured: Measurement, *, comparable: bool = True
) -> tuple[Measurement, Finding | None]:
    """A value from another load than the profile's is not `comparable`: only what holds under any load binds it."""
    profile = run.profile_of(measured.card)
    metric = profile.catalogue[measured.metric]
    if not (comparable or metric.built_in):
        unjudged = {
            "limit": None,
            "percent_of_peak": None,
            "outcome": "unknown" if measured.value is None else "recorded",
        }
        return measured.model_copy(update=unjudged), None
    limits = stated_limits(profile, metric.name)
    removed, limits = limits == [], _concerning(run, limits, measured.phase) if limits else []
    if not (limits or removed) or metric.built_in == "always-zero":
        limits = _built_in(metric, measured.reference)
    fitting = (limit for limit in limits if _fits(limit, measured, run.level))
    limit, value, peak = next(fitting, None), measured.value, profile.peak.get(metric.name)

    outcome: Outcome
    if limit is None:
        outcome = (
            "failed" if is_owed(run, profile, metric, measured.phase) else "unknown" if value is None else "recorded"
        )
    elif value is None and limit.optional:
        outcome = "unknown"
    elif value is not None and _within(limit, value):
        outcome = "passed"
    else:
        outcome = "warned" if limit.severity == "warn" else "failed"
    judged = measured.model_copy(
        update={"limit": limit, "outcome": outcome, "percent_of_peak": percent_of(value, peak)}
    )
    if outcome != "failed":
        return judged, None

    subject, text = measured.card or measured.subject, describe(run, judged)
    methods = dict.fromkeys(one.when.method for one in limits)
    if limit is None and None not in methods and measured.method not in methods:
        wanted = " or ".join(map(str, methods))
        explanation = f"the profile counts only {wanted} as evidence, and {measured.method} ran"
        remedy = f"Make {wanted} available, or give the profile a limit for {measured.method}."
        return judged, Finding(
            subject=subject, kind="evidence", text=text, symptom="not_measured", cause="other_method",
            explanation=explanation, remedy=remedy,
        )  # fmt: skip
    if limit is None or value is None:
        return judged, Finding(subject=subject, kind="evidence", text=text, symptom="not_measured")
    return judged, Finding(
        subject=subject, kind=metric.kind, text=text, symptom=metric.symptom, remedy=metric.advice, metric=metric.name
    )


def percent_of(value: float | None, peak: float | None) -> float | None:
    return 100 * value / peak if peak and value is not None else None


def _fits(limit: Limit, measured: Measurement, level: Level) -> bool:
    return limit.when.method in (None, measured.method) and limit.when.level in (None, level)


def _within(limit: Limit, value: float) -> bool:
    return (limit.min is None or value >= limit.min) and (limit.max is None or value <= limit.max)


def describe(run: Run, judged: Measurement) -> str:
    """The sentence for a measurement that failed or warned."""
    metric, value, limit, unit = judged.metric, judged.value, judged.limit, judged.unit
    if limit is None:
        return f"none of the limits on {metric} fits method '{judged.method}' at level {run.level}"
    if value is None:
        why = f" ({judged.detail})" if judged.detail else ""
        return f"{metric} has no value{why}, so it cannot meet its limit of {limit.describe(unit)}"
    if metric == "inventory.gpu_count" and limit.min is not None:
        expected = f"{limit.min:.0f} {'card' if limit.min == 1 else 'cards'} expected"
        return f"{expected}, {format_number(value) if value else 'none'} found" + _aside([judged.detail])

    too_low = limit.min is not None and value < limit.min
    bound = (limit.min if too_low else limit.max) or 0
    # Never print "600, below the minimum of 600".
    digits = next((n for n in range(4, 17) if format_number(value, n) != format_number(bound, n)), 17)
    side = "below the minimum" if too_low else "above the maximum"
    asides = [f"{judged.percent_of_peak:.0f}% of peak" if judged.percent_of_peak is not None else ""]
    if judged.others:
        asides.append(f"the other cards: {format_span(judged.others)}")
    asides += [judged.detail, "a provisional limit" if limit.provisional else ""]
    measured, allowed = (format_quantity(number, unit, digits) for number in (value, bound))
    return f"{metric} is {measured}, {side} of {allowed}{_aside(asides)}"


def _aside(parts: list[str]) -> str:
    return f" ({'; '.join(filter(None, parts))})" if any(parts) else ""
