"""The signs that other work on the host disturbed a measurement."""

from functools import partial

from pytest_gpuaccept.core.messages import msg
from pytest_gpuaccept.core.metric import Metric

OTHERS, STOLEN, MEMORY_RATE, VIRTUAL = (f"host_load.{name}" for name in ("others", "stolen", "memory_rate", "virtual"))
# The place among the groups' rules: a narrow link, heat or a lowered limit explains a slow part on any host.
BUSY_HOST_RANK = 135
# A quiet server's daemons stay well within these. Sixteen programs that copy memory took that rate to 62%.
_MOST_CORES, _MOST_STOLEN, _LEAST_MEMORY_RATE = 1.5, 2, 75

_metric = partial(Metric, better="lower", since="0.4")
METRICS = [
    _metric(OTHERS, "", msg("Cores that other programs kept busy while a figure that depends on the host was taken")),
    _metric(STOLEN, "%", msg("Share of the processors' time that the hypervisor gave to others meanwhile")),
    _metric(MEMORY_RATE, "%", msg("One thread's rate of reading memory, over its best in this run"), better="higher"),
    _metric(VIRTUAL, "", msg("1 in a virtual machine, whose neighbours cannot be seen"), better=None),
]


def shows_other_work(metric: str, value: float) -> bool:
    signs = {OTHERS: value > _MOST_CORES, STOLEN: value > _MOST_STOLEN, MEMORY_RATE: value < _LEAST_MEMORY_RATE}
    return signs.get(metric, False)
