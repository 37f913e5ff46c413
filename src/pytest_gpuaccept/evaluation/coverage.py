"""What keeps a run from being a whole acceptance."""

from collections import Counter
from collections.abc import Iterator

from pytest_gpuaccept.core import LEVELS, Message, msg
from pytest_gpuaccept.core.profile import override_key
from pytest_gpuaccept.core.record import Run


def not_covered(run: Run) -> Iterator[Message]:
    profile = run.profile
    if profile.device == "cpu":
        yield msg("no GPU was tested: the workloads ran on the CPU")
    elif profile.expect.gpu_count is None:
        yield msg("the profile '{profile}' states no expect.gpu_count", profile=profile.name)
    if hidden := [card.name for card in run.cards if card.selection == "hidden"]:
        yield msg("hidden from this process: {cards}", cards=hidden)
    if deselected := [card.name for card in run.cards if card.selection == "deselected"]:
        yield msg("left out by --hw-gpus: {cards}", cards=deselected)
    if left_out := Counter(case.group for case in run.cases if not case.selected):
        counts = [msg("{count} of {group}", count=count, group=group) for group, count in left_out.items()]
        yield msg("deselected cases: {counts}", counts=counts)
    planned = {requirement for case in run.cases for requirement in case.requirements}
    if run.cards and (absent := [requirement for requirement in profile.require if requirement not in planned]):
        yield msg("required, but the run had no checks of: {groups}", groups=absent)
    if LEVELS.index(run.level) < LEVELS.index(profile.level):
        yield msg("the level is {level}, below the profile's {wanted}", level=run.level, wanted=profile.level)
    if changed := [override for override in run.overrides if override_key(override)[0] != "site"]:
        yield msg("--hw-set changed the profile: {overrides}", overrides=changed)
