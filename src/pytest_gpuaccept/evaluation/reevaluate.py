"""Put a saved run under other profiles, as if pytest had been given them."""

from collections.abc import Mapping
from datetime import datetime

from packaging.version import Version

from pytest_gpuaccept.core import HOST, BadInput, Message, msg, registry
from pytest_gpuaccept.core.profile import REQUIRE, Profile
from pytest_gpuaccept.core.record import Rejudged, Run
from pytest_gpuaccept.core.settings import Table
from pytest_gpuaccept.evaluation.settings import changed_settings, with_former_defaults
from pytest_gpuaccept.evaluation.verdict import evaluate


def reevaluate(saved: Run, original: str, host: Profile, cards: Mapping[str, Profile], overrides: list[str]) -> Run:
    if host.device != saved.profile.device:
        ran = "on the CPU" if saved.profile.device == "cpu" else "on GPUs"
        raise BadInput(f"{original} ran {ran}, which is no evidence for the profile '{host.name}'")

    def adapted(profile: Profile, card: str) -> Profile:
        return _with_site_metrics(_as_of_the_run(with_former_defaults(profile, saved, card), saved), saved)

    run = saved.replace(
        profile=adapted(host, HOST),
        card_profiles={name: adapted(profile, name) for name, profile in cards.items()},
        overrides=overrides,
        rejudged=_origin(saved, original),
    )
    outdated = _notes_of_profiles(saved)
    run.notes = list(dict.fromkeys([*_notes_of_profiles(run), *(note for note in saved.notes if note not in outdated)]))
    return evaluate(run)


def _as_of_the_run(profile: Profile, saved: Run) -> Profile:
    """An earlier version's run owes no later check or default, unless the user's own file asks for it."""
    later = [group for group in registry().groups.values() if Version(group.since) > saved.made_by]
    ran = dict(saved.workload_of(None))
    others = ((key, table) for key, table in profile.workload if isinstance(table, Table) and table != ran.get(key))
    tables = {key: table.as_before(saved.made_by) for key, table in others}
    tables |= {key: table() for group in later for key, table in group.settings.items()}
    excused = [] if profile.binds(REQUIRE) else [group.name for group in later]
    # Where it has no rate, that limit holds for the count, which is never the smaller.
    rates = (rate for rate in registry().rates if rate.name in profile.limits and not saved.owes(rate))
    limits = ({rate.rate_of: profile.limits[rate.name] for rate in rates} | profile.limits).items()
    return profile.model_copy(
        update={
            "workload": profile.workload.model_copy(update=tables),
            "require": [name for name in profile.require if name not in excused],
            "limits": {name: one for name, one in limits if profile.binds(name) or saved.owes(profile.catalogue[name])},
        }
    )


def _origin(saved: Run, original: str) -> Rejudged:
    """Always the run itself, so that judging twice hides nothing."""
    now = datetime.now().astimezone()
    if saved.rejudged:
        return saved.rejudged.replace(at=now)
    own = {name: profile for name, profile in saved.card_profiles.items() if profile != saved.profile}
    return Rejudged(
        at=now,
        original=original,
        profile=saved.profile.name,
        verdict=saved.verdict,
        workloads={name: saved.workload_of(name) for name in (str(HOST), *saved.card_profiles)},
        site=saved.profile.site,
        profiles={str(HOST): saved.profile} | own,
    )


def _notes_of_profiles(run: Run) -> list[Message]:
    notes = [Message(note) for profile in (run.profile, *run.card_profiles.values()) for note in profile.notes]
    if keys := sorted({key for card in (HOST, *run.card_profiles) for key in changed_settings(run, card)}):
        notes.append(msg("These settings differ from the run's, and would need a new run: {keys}.", keys=keys))
    if later := [name for name, group in registry().groups.items() if Version(group.since) > run.made_by]:
        notes.append(
            msg("Version {version} made this run, and had no checks of: {groups}.", version=run.made_by, groups=later)
        )
    return notes


def _with_site_metrics(profile: Profile, saved: Run) -> Profile:
    """What a site's checks measured stays in the record, even if this profile does not know it."""
    measured = {m.metric: m.unit for m in saved.measurements if m.metric in saved.profile.metrics}
    for name, unit in measured.items():
        if name in profile.metrics and (wanted := profile.metrics[name].unit) != unit:
            raise BadInput(f"{name} was measured in '{unit}', but the profile '{profile.name}' has it in '{wanted}'")
    metrics = {name: saved.profile.metrics[name] for name in measured} | profile.metrics
    return Profile(**{field: getattr(profile, field) for field in Profile.model_fields} | {"metrics": metrics})
