"""The verdict: a pure function of what was observed and the profiles, all of which the record holds."""

from collections.abc import Iterator

from pytest_gpuaccept.evaluation.cases import judge_case
from pytest_gpuaccept.evaluation.causes import gather_causes
from pytest_gpuaccept.evaluation.coverage import not_covered
from pytest_gpuaccept.evaluation.limits import is_owed
from pytest_gpuaccept.core.errors import Problem
from pytest_gpuaccept.core.names import HOST, Verdict
from pytest_gpuaccept.core.record import ALL_HOSTS, HOST_PAIR, WHOLE_RUN, Case, Measurement, Run


def judge_run(run: Run) -> Run:
    """A copy of the record with every outcome, the causes and the verdict worked out afresh."""
    taken: dict[str, list[Measurement]] = {case.id: [] for case in run.cases}
    for measured in run.measurements:
        taken.setdefault(measured.check, []).append(measured)
    judged = [judge_case(run, case, taken=taken[case.id]) for case in run.cases]
    update = {
        "cases": [one.case for one in judged],
        "measurements": [measurement for one in judged for measurement in one.measurements],
        "observations": [observation for one in judged for observation in one.observations],
    }
    return conclude(run.model_copy(update=update))


def conclude(run: Run) -> Run:
    """The verdict over cases that are judged already."""
    cases = [case for case in run.cases if case.id != WHOLE_RUN]
    whole = next((case for case in run.cases if case.id == WHOLE_RUN), Case(id=WHOLE_RUN, finished=True))
    cases.append(judge_case(run, whole, list(_problems_of_the_whole(run, whole, cases))).case)

    gaps = not_covered(run)
    verdict = _verdict(cases, gaps)
    if run.strict and verdict == "PARTIAL":
        message = "PARTIAL is not enough under --hw-strict. Not covered:\n  " + "\n  ".join(gaps)
        cases[-1] = cases[-1].model_copy(update={"outcome": "failed", "message": message})
    update = {"verdict": verdict, "causes": gather_causes(run, cases), "not_covered": gaps, "cases": cases}
    return run.model_copy(update=update)


def with_problem(judged: Run, problem: Problem) -> Run:
    """Of the whole run; the copy has yet to be judged."""
    cases = [
        case.model_copy(update={"problems": [*case.problems, problem]}) if case.id == WHOLE_RUN else case
        for case in judged.cases
    ]
    return judged.model_copy(update={"cases": cases})


def exit_code(judged: Run) -> int:
    if judged.verdict == "INCOMPLETE" and judged.interrupted:
        return 2
    return int(any(case.outcome == "failed" for case in judged.cases))


def _verdict(cases: list[Case], gaps: list[str]) -> Verdict:
    kinds = {case.kind for case in cases}
    if "hardware" in kinds:
        return "REJECTED"
    if "evidence" in kinds:
        return "INCOMPLETE"
    return "PARTIAL" if gaps else "ACCEPTED"


def _problems_of_the_whole(run: Run, whole: Case, cases: list[Case]) -> Iterator[Problem]:
    waiting = sum(case.outcome == "not run" for case in cases)
    if run.ended is None or run.interrupted or waiting:
        how = "was interrupted" if run.interrupted else "did not finish"
        yield Problem("evidence", "unfinished", f"the run {how}: {waiting} selected checks did not run")
    elif not any(case.was_judged for case in cases):
        if not whole.problems and run.cards:
            why = "every selected check was skipped" if any(c.selected for c in cases) else "no check was selected"
            yield Problem(
                "evidence",
                "nothing_judged",
                f"nothing was judged: {why}",
                "Look at -m, -k and the paths given.",
            )
    elif run.cards:
        yield from _unmeasured_site_limits(run, cases)
        yield from _lack_of_other_hosts(run, cases)
    if not (run.cards or _none_were_counted(run)):
        yield Problem("evidence", "no_gpu", f"no GPU was found, and the profile '{run.profile.name}' is for GPUs")


def _none_were_counted(run: Run) -> bool:
    """Then the count has failed, and is cause enough."""
    counts = (measured.value for measured in run.measurements if measured.metric == "inventory.gpu_count")
    return bool(run.profile.expect.gpu_count) and not any(counts)


def _lack_of_other_hosts(run: Run, cases: list[Case]) -> Iterator[Problem]:
    """No run of one host has these cases, so they are owed by any that selects collectives."""
    owed = "nccl_peer" in run.profile.require and any(
        case.selected and case.check == "test_collective" for case in cases
    )
    if owed and not {HOST_PAIR, ALL_HOSTS} & {case.id for case in cases}:
        message = "the profile requires collectives with another host, and none ran"
        yield Problem("evidence", "no_fleet", message, "Use `gpuaccept fleet run` on two good hosts or more.")


def _unmeasured_site_limits(run: Run, cases: list[Case]) -> Iterator[Problem]:
    """Nothing says which check owes a site's metric, so it is owed once all that could measure it have run."""
    site = [case for case in cases if case.site]
    if not all(case.selected for case in site or cases) or any(case.outcome == "failed" for case in site):
        return
    excused = {card for case in site if case.not_applicable for card in case.cards or [HOST]}
    for name in run.profile.metrics:
        if not is_owed(run, run.profile, run.profile.catalogue[name]):
            continue
        subjects = {m.subject for m in run.measurements if m.metric == name}
        cards = [card.name for card in run.tested_cards]
        if subjects & set(cards):
            lacking = [card for card in cards if card not in subjects | excused]
        else:
            lacking = [] if subjects or excused else [HOST]
        for subject in lacking:
            message = f"{name} has a limit, but nothing measured it"
            yield Problem("evidence", "not_measured", message, "Give the site's checks with --hw-checks.", subject)
