"""Put a saved run under other profiles, as if pytest had been given them."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from pytest_gpuaccept.evaluation.limits import judge_measurement, percent_of
from pytest_gpuaccept.evaluation.verdict import judge_run
from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.core.names import HOST
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.core.record import WHOLE_RUN, Measurement, Rejudged, Run


def judge_again(saved: Run, original: str, host: Profile, cards: Mapping[str, Profile], overrides: list[str]) -> Run:
    if host.device != saved.profile.device:
        ran = "on the CPU" if saved.profile.device == "cpu" else "on GPUs"
        raise BadInput(f"{original} ran {ran}, which is no evidence for the profile '{host.name}'")
    old_notes = {note for one in (saved.profile, *saved.card_profiles.values()) for note in one.notes}
    new_notes = (note for one in (host, *cards.values()) for note in one.notes)
    origin = Rejudged(
        at=datetime.now().astimezone(),
        original=original,
        profile=saved.profile.name,
        verdict=saved.verdict,
        workloads={name: saved.workload_of(name) for name in (HOST, *saved.card_profiles)},
    )
    update = {
        "profile": _with_site_metrics(host, saved),
        "card_profiles": {name: _with_site_metrics(profile, saved) for name, profile in cards.items()},
        "overrides": overrides,
        "notes": list(dict.fromkeys([*new_notes, *(note for note in saved.notes if note not in old_notes)])),
        "rejudged": origin,
    }
    run = saved.model_copy(update=update)
    run.measurements = [*(_as_taken_now(run, measured) for measured in run.measurements), *_asked_only_now(run)]
    return judge_run(run)


def _with_site_metrics(profile: Profile, saved: Run) -> Profile:
    """What a site's checks measured stays in the record, even if this profile does not know it."""
    measured = {m.metric: m.unit for m in saved.measurements if m.metric in saved.profile.metrics}
    for name, unit in measured.items():
        if name in profile.metrics and (wanted := profile.metrics[name].unit) != unit:
            raise BadInput(f"{name} was measured in '{unit}', but the profile '{profile.name}' has it in '{wanted}'")
    metrics = {name: saved.profile.metrics[name] for name in measured} | profile.metrics
    return Profile(**{field: getattr(profile, field) for field in Profile.model_fields} | {"metrics": metrics})


def _as_taken_now(run: Run, measured: Measurement) -> Measurement:
    """Two values depend on the profile under which they were taken."""
    if measured.metric == "training.of_peak":
        peak = run.profile.peak.get(f"gemm.{measured.method.rpartition(' ')[2]}")
        rate = next((m.value for m in run.measurements if m.metric == "training.throughput"), None)
        return measured.model_copy(update={"value": percent_of(rate, peak)})
    if measured.metric.startswith("pcie.") and measured.reference and measured.outcome in ("passed", "recorded"):
        resting = not any(case.loaded for case in run.cases if case.id == measured.check)
        # A live run would have woken the link before failing it.
        if resting and (measured.value or 0) < measured.reference and judge_measurement(run, measured)[1]:
            return measured.model_copy(update={"value": None, "detail": "the link was read only at rest"})
    return measured


def _asked_only_now(run: Run) -> Iterator[Measurement]:
    """What a run records only if its profile expects something of it."""
    if run.profile.expect.gpu_count and all(m.metric != "inventory.gpu_count" for m in run.measurements):
        yield Measurement(metric="inventory.gpu_count", subject=HOST, value=len(run.cards), unit="", check=WHOLE_RUN)
    counted = {measured.check for measured in run.measurements if measured.metric == "nvlink.active"}
    for case in run.cases:
        if (
            case.check == "test_links"
            and case.not_applicable
            and case.id not in counted
            and run.profile.device == "gpu"
        ):
            (card,) = case.cards
            none = Measurement(metric="nvlink.active", subject=card, card=card, value=0, unit="", check=case.id)
            if judge_measurement(run, none)[1]:
                yield none
