"""The ways in which a run, or one check, can fall short."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from pytest_gpuaccept.model.names import Kind


class BadInput(Exception):
    """An option or a file is wrong, so nothing can be run."""


class NotApplicable(Exception):
    """The check has no meaning on this machine, as FP8 has none on a V100."""


class Unavailable(Exception):
    """The evidence is out of reach. That fails the check only if the profile sets a limit on it."""


@dataclass(frozen=True)
class Problem:
    """A failure that is not a number against a limit."""

    kind: Kind
    cause: str
    message: str
    remedy: str = ""
    subject: str = ""


class Fault(Exception):
    """Ends a check with a named problem."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return self.problem.message


def hardware_fault(cause: str, message: str, remedy: str = "") -> Fault:
    return Fault(Problem("hardware", cause, message, remedy))


def missing_evidence(cause: str, message: str, remedy: str = "") -> Fault:
    return Fault(Problem("evidence", cause, message, remedy))


def cannot_write(where: object, error: OSError) -> Problem:
    message = f"cannot write to {where}: {error.strerror or error}"
    return Problem("evidence", "disk", message, "Make room there, or choose another --hw-report-dir.")


def nearest_hint(word: str, known: Iterable[str]) -> str:
    """The tail of an error message, naming the nearest valid spelling."""
    choices = sorted(known)
    spelt = {choice.lower(): choice for choice in choices}
    # h100 is one letter from z100, but means h100-sxm.
    completions = [choice for choice in spelt if word and choice.startswith(word.lower())]
    if nearest := completions or get_close_matches(word.lower(), spelt, n=1, cutoff=0.5):
        return f"; did you mean '{spelt[nearest[0]]}'?"
    return f"; choose from {', '.join(choices)}" if 0 < len(choices) <= 20 else ""
