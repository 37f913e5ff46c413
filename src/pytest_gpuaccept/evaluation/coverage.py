"""What keeps a run from being a whole acceptance."""

from collections import Counter

from pytest_gpuaccept.core.names import LEVELS
from pytest_gpuaccept.core.profile import override_key
from pytest_gpuaccept.core.record import Run


def not_covered(run: Run) -> list[str]:
    profile, gaps = run.profile, []
    if profile.device == "cpu":
        gaps.append("no GPU was tested: the workloads ran on the CPU")
    elif profile.expect.gpu_count is None:
        gaps.append(f"the profile '{profile.name}' states no expect.gpu_count")
    for selection, how in (("hidden", "hidden from this process"), ("deselected", "left out by --hw-gpus")):
        if cards := [card.name for card in run.cards if card.selection == selection]:
            gaps.append(f"{how}: {', '.join(cards)}")
    if left_out := Counter(case.group for case in run.cases if not case.selected):
        gaps.append("deselected cases: " + ", ".join(f"{count} of {group}" for group, count in left_out.items()))
    planned = {word for case in run.cases for word in case.requirements}
    if run.cards and (absent := [word for word in profile.require if word not in planned]):
        gaps.append(f"required, but the run had no checks of: {', '.join(absent)}")
    if LEVELS.index(run.level) < LEVELS.index(profile.level):
        gaps.append(f"the level is {run.level}, below the profile's {profile.level}")
    if changed := [override for override in run.overrides if override_key(override)[0] != "site"]:
        gaps.append(f"--hw-set changed the profile: {', '.join(changed)}")
    return gaps
