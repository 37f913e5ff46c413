"""DCGM's results, and what each says of its card. The status alone does not tell: the errors beside it do."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

from pytest_gpuaccept.core import Message, Remedy
from pytest_gpuaccept.groups.dcgm.errors import SEND_THE_OUTPUT, DcgmError, Known

# From best to worst.
Finding = Literal["passed", "skipped", "warned", "no evidence", "failed"]
DEPLOYMENT = "Deployment"
_LONGEST_MESSAGE = 4000
# The hardware tests that every supported card has, by the level from which they run.
_HARDWARE_TESTS = {"memory": 2, "pcie": 2, "targeted_stress": 3, "targeted_power": 3}
# Of what DCGM calls deployment, these are the card's own state and not the host's software.
_OF_THE_CARD = re.compile(r"retire|remap|inforom|\bECC\b|SRAM|\bXid\b|fallen|recovery", re.IGNORECASE)


@dataclass(frozen=True)
class Subtest:
    category: str
    name: str
    # DCGM's id; None stands for every card.
    gpu: int | None
    status: str
    errors: tuple[DcgmError, ...] = ()
    # It has no error of its own, and is marked Fail because of another card's.
    follows_another: bool = False

    @property
    def key(self) -> str:
        """The same in every version."""
        return self.name.lower().replace(" ", "_").removeprefix("gpu_")

    @property
    def message(self) -> str:
        """Shortened, since each card's result holds a copy. evidence/dcgmi.txt has the whole."""
        return " ".join(error.text for error in self.errors)[:_LONGEST_MESSAGE]

    @cached_property
    def finding(self) -> Finding:
        blames = {known.blame for known in self._known}
        if "isolate" in blames or (self.status == "Fail" and "hardware" in blames):
            return "failed"
        if self.status in ("Skip", "Warn"):
            return "skipped" if self.status == "Skip" else "warned"
        # DCGM 4's JSON prints Warn as Fail.
        harmless = blames == {"warning"} and len(self._known) == len(self.errors)
        if harmless and (self.status == "Pass" or self.category == DEPLOYMENT):
            return "warned"
        if self.status == "Pass":
            return "no evidence" if self.errors else "passed"
        return "no evidence" if blames or self.follows_another or self._is_of_the_host else "failed"

    @property
    def is_setup(self) -> bool:
        """Whether it says nothing of the hardware."""
        return self.finding == "no evidence" or (self.finding != "failed" and self._is_of_the_host)

    @property
    def remedy(self) -> Remedy:
        return next((one.remedy for one in self._known if one.blame in ("isolate", "hardware")), SEND_THE_OUTPUT)

    @property
    def _is_of_the_host(self) -> bool:
        return self.category == DEPLOYMENT and not _OF_THE_CARD.search(f"{self.name} {self.message}")

    @cached_property
    def _known(self) -> list[Known]:
        return [known for error in self.errors if (known := error.known())]


@dataclass
class DcgmReport:
    version: str | None = None
    results: list[Subtest] = field(default_factory=list)
    # By card: the count of NVLinks that are up, and down.
    links: dict[int, dict[str, int]] = field(default_factory=dict)
    # Why the output is incomplete.
    errors: list[Message] = field(default_factory=list)

    def of_card(self, gpu: int) -> list[Subtest]:
        """One for each subtest: the worst, where there are several."""
        own = (one for one in self.results if one.gpu in (None, gpu))
        return list(
            {one.key: one for one in sorted(own, key=lambda one: get_args(Finding).index(one.finding))}.values()
        )


def untested(results: list[Subtest], level: int = 1) -> list[str]:
    """The hardware tests that were skipped, or that this level should have run."""
    skipped = {one.key for one in results if one.status == "Skip"}
    absent = {key for key, first in _HARDWARE_TESTS.items() if first <= level} - {one.key for one in results}
    return [key for key in _HARDWARE_TESTS if key in skipped | absent]
