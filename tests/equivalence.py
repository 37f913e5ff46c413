"""There is one judge: running under profile A and judging under B equals running under B."""

import json

from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.core.record_file import encode_run, load_run
from pytest_gpuaccept.core.registry import registry
from pytest_gpuaccept.evaluation.reevaluate import reevaluate
from pytest_gpuaccept.evaluation.verdict import evaluate, exit_code, not_covered

LIFTABLE = [
    name
    for name, metric in registry().metrics.items()
    if metric.built_in != "always-zero" and not (metric.expect and metric.expect.exclusive)
]


def changed(profile, **tables):
    return Profile.model_validate(profile.model_dump(by_alias=True) | tables)


def lenient(profile):
    """The same loads, with no limit, expectation or requirement that a profile can lift."""
    lifted = {name: [] for name in LIFTABLE if registry().metrics[name].built_in}
    return changed(profile, limits=lifted, expect={}, peak={}, require=[], waivers=[])


def judged_under(saved, profile):
    return reevaluate(saved, "original", profile, dict.fromkeys(saved.card_profiles, profile), saved.overrides)


def summary(run):
    """The profile's fabric decides which RDMA ports have cases, so those that were not judged are left out."""
    cases = [case for case in run.cases if case.was_judged or not case.port]
    return {
        "verdict": run.verdict,
        "exit code": exit_code(run),
        "not covered": list(not_covered(run.replace(cases=cases))),
        "cases": {case.id: (case.outcome, case.kind) for case in cases},
        # Part by part, since two cards share an undiagnosed cause only where their figures happen to print alike.
        "causes": {(cause.code, cause.kind, part) for cause in run.causes for part in (*cause.subjects, *cause.cases)},
    }


def as_printed(record):
    """Messages that print alike share one entry in the record, so their parameters agree only as far as printed."""
    return json.loads(record, object_hook=lambda table: table | {"params": None} if "params" in table else table)


def assert_one_judge(acceptance):
    """What one live run can show: its saved record gives its own result, also after a spell under another profile."""
    saved = load_run(acceptance.latest)
    assert as_printed(encode_run(evaluate(saved))) == as_printed((acceptance.latest / "run.json").read_bytes())
    assert summary(judged_under(judged_under(saved, lenient(saved.profile)), saved.profile)) == summary(saved)
    for cause in saved.causes:
        assert cause.text.template
        assert cause.action
