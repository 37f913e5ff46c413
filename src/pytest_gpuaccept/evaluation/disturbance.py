"""Tell a slow part from a part that the host held back."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_gpuaccept.core import HOST, Action, Finding, Message, advise, join, msg
from pytest_gpuaccept.core.host_load import MEMORY_RATE, OTHERS, STOLEN, VIRTUAL, shows_other_work
from pytest_gpuaccept.core.record import Measurement, Run
from pytest_gpuaccept.evaluation.limits import evaluate_measurement

BUSY_HOST = "busy_host"
# Percent. A quiet host's windows scatter by up to 3.
_MOST_SCATTER = 5
_QUIETEN = advise(
    Action.RETEST,
    "Run again with nothing else at work on the host, or beside its virtual machine. "
    "If it stays slow, look at the host's memory, NUMA binding and IOMMU.",
)


def put_down_to_the_host(run: Run, finding: Finding, of_the_case: Sequence[Measurement]) -> Finding | None:
    """The finding as missing evidence, if the host may have caused it."""
    key = (finding.metric, finding.subject, "failed")
    short = next((m for m in of_the_case if (m.metric, m.card or m.subject, m.outcome) == key), None)
    if not (short and run.metric_of(short).host_bound and (signs := _signs(run, short, of_the_case))):
        return None
    return replace(
        finding,
        subject=HOST,
        kind="evidence",
        symptom=BUSY_HOST,
        cause=BUSY_HOST,
        text=finding.text
        if finding.subject == HOST
        else msg("{subject}: {text}", subject=finding.subject, text=finding.text),
        explanation=msg("The host disturbed the measurement ({signs})", signs=join(signs, "clauses")),
        remedy=_QUIETEN,
    )


def _signs(run: Run, short: Measurement, of_the_case: Sequence[Measurement]) -> list[Message]:
    host = {m.metric: m.value for m in of_the_case if m.subject == HOST and m.value is not None}
    wording = {
        OTHERS: msg("other programs kept {count:.1f} cores busy", count=host.get(OTHERS, 0)),
        STOLEN: msg("{share:.0f}% of its time was stolen", share=host.get(STOLEN, 0)),
        MEMORY_RATE: msg("its memory ran at {share:.0f}% of its best", share=host.get(MEMORY_RATE, 0)),
    }
    signs = [wording[metric] for metric, value in host.items() if shows_other_work(metric, value)]
    if not (windows := short.windows):
        return signs
    if evaluate_measurement(run, short.replace(value=windows.best))[0].outcome == "failed":
        # Other work makes windows scatter. It does not hold them level under a ceiling.
        return [] if windows.level else signs
    if windows.scatter > _MOST_SCATTER:
        signs.append(msg("the windows scatter by {share:.0f}%", share=windows.scatter))
    if host.get(VIRTUAL):
        signs.append(msg("a virtual machine cannot see its neighbours"))
    return signs and [*signs, msg("the fastest window gives {value:unit}", value=windows.best, unit=short.unit)]
