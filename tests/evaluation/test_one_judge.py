"""Two live runs of one stand-in server: the one under profile A, judged under B, must equal the one under B.

`pytest tests` takes a sample. With GPUACCEPT_TEST_ALL=1, as in CI, it takes every planted fault and more seeds.
"""

import os
import random
from datetime import date

import pytest

from equivalence import LIFTABLE, changed, judged_under, lenient, summary
from fault_table import FAULTS
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.core.registry import registry
from pytest_gpuaccept.evaluation.waivers import can_be_waived
from pytest_gpuaccept.profiles.loading import as_toml, load_profile

ALL = bool(os.environ.get("GPUACCEPT_TEST_ALL"))
SAMPLE = ("A card is missing", "A card has no peer access", "The driver shows no NVLink", "The card's link is at x8")
# Where a lenient run gathers less: it wakes no resting link, and tests no port that is down.
NEED_A_NEW_RUN = {
    "The card's link is at x8": "pcie.width",
    "A root port stays at Gen3": "pcie.generation",
    "An RDMA port is down": "mlx5_1:1",
    "No subnet manager runs": "mlx5_1:1",
    "The same, beside storage ports of the same model": "mlx5_",
}
# Beyond every value, so that a measurement's noise decides nothing.
HUGE = 1e15


@pytest.fixture
def run_under(server, accept, dock):
    def run_under(profile, fault):
        """From the same state each time, since a load can leave its mark on a stand-in."""
        planted = type(server)(server.file.parent.with_name(f"server-{len(list(dock.glob('*.toml')))}"))
        fault.plant(planted)
        (file := dock / f"{planted.file.parent.name}.toml").write_text(as_toml(profile))
        return load_run(accept(planted, *fault.options, profile=file).latest)

    return run_under


def assert_equal_or_a_new_run_is_asked_for(under_a, under_b):
    """Returns what it says would need a new run."""
    rejudged = judged_under(under_a, under_b.profile)
    asked = [cause for cause in rejudged.causes if cause.code == "other_settings"]
    if not asked:
        assert summary(rejudged) == summary(under_b)
    assert rejudged.verdict in (under_b.verdict, "INCOMPLETE") or (asked and rejudged.verdict == "REJECTED")
    return "\n".join(cause.text for cause in asked)


@pytest.mark.parametrize("fault", [one for one in FAULTS if ALL or one.name in SAMPLE], ids=lambda fault: fault.name)
def test_a_fault_seen_under_a_lenient_profile_is_judged_as_under_the_strict_one(fault, server, run_under):
    strict = load_profile(str(server.profile))
    under_lenient, under_strict = run_under(lenient(strict), fault), run_under(strict, fault)
    assert under_strict.verdict == fault.verdict
    for asked in (
        assert_equal_or_a_new_run_is_asked_for(under_lenient, under_strict),
        assert_equal_or_a_new_run_is_asked_for(under_strict, under_lenient),
    ):
        assert not asked or NEED_A_NEW_RUN[fault.name] in asked


def random_profile(base, chance):
    limits = {name: [one.model_dump() for one in stated] for name, stated in base.limits.items()}
    peaks = {name: peak for name, peak in base.peak.items() if chance.random() < 0.7}
    for name in chance.sample(LIFTABLE, len(LIFTABLE) // 8):
        bound = {"max": HUGE} if name in peaks else chance.choice([{"max": HUGE}, {"max": HUGE}, {"min": HUGE}])
        more = chance.choice([{}, {}, {"severity": "warn"}, {"optional": True}, {"when": {"gpus": 8}}])
        limits[name] = chance.choice([[], [bound | more], [bound | more]])
    expect = {key: value for key, value in base.expect.model_dump().items() if chance.random() < 0.6}
    others = {"gpu_count": 7, "links": 12, "peer_access": "no", "model": "H800", "sockets": 1, "rdma_ports": 3}
    expect |= dict(chance.sample(sorted(others.items()), chance.randrange(3)))
    waived = chance.sample([name for name in LIFTABLE if can_be_waived(name)], 100)
    return changed(
        base,
        limits=limits,
        peak=peaks,
        expect=expect,
        require=[group for group in registry().groups if chance.random() < 0.7],
        waivers=[{"metric": name, "reason": "R-17", "expires": date.max} for name in waived],
    )


@pytest.mark.parametrize("seed", range(40 if ALL else 2))
def test_random_profiles(seed, server, run_under):
    chance, base = random.Random(seed), load_profile(str(server.profile))
    fault = chance.choice(FAULTS)
    first, second = (run_under(random_profile(base, chance), fault) for _ in range(2))
    for asked in (
        assert_equal_or_a_new_run_is_asked_for(first, second),
        assert_equal_or_a_new_run_is_asked_for(second, first),
    ):
        # The loads are the same, so only a resting link or an untested port can need a new run.
        assert all("pcie." in line or "mlx5_" in line for line in asked.splitlines())
