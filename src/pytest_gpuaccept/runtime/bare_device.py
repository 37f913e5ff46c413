"""A card whose worker imports no torch, and which is loaded only while nobody else has it."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pytest_gpuaccept.core import Action, Fault, Problem, advise, msg
from pytest_gpuaccept.runtime.device import Device
from pytest_gpuaccept.runtime.readings import name_processes
from pytest_gpuaccept.runtime.torch_errors import HIDING_FROM_TORCH
from pytest_gpuaccept.workers.call import Call, RemoteModule

if TYPE_CHECKING:
    from pytest_gpuaccept.workloads import bare_card
else:
    bare_card = RemoteModule("pytest_gpuaccept.workloads.bare_card")

_WAIT_OR_READ = advise(Action.RETEST, "Check again once it is free, or with --passive.")


class BareDevice(Device):
    survey = staticmethod(bare_card.survey)
    # Why it must not be loaded, if that is known.
    off_limits: Problem | None = None
    _own_pids: frozenset[int] = frozenset()

    def start_worker(self, *also: str) -> None:
        if self.users() == frozenset():
            super().start_worker(*also)

    def open(self) -> set[int]:
        """Called before each load, so that a job which arrives meanwhile gets the card back."""
        self._raise_if_broken()
        if not self.off_limits:
            self.off_limits = self._in_use(self.sensors.pids_now() - self._own_pids if self._is_open else self.users())
        if self.off_limits:
            self.retire_worker()
            raise Fault(self.off_limits)
        self._own_pids |= (arrived := super().open())
        return arrived

    def _in_use(self, pids: frozenset[int] | set[int] | None) -> Problem | None:
        if pids is None:
            message = msg("not loaded, since nothing shows whether the card is free")
            return Problem("evidence", "no_sensors", message, advise(Action.FIX_SETUP, "Check it with --passive."))
        message = msg("not loaded, since it is in use ({processes})", processes=name_processes(dict.fromkeys(pids)))
        return Problem("evidence", "other_process", message, _WAIT_OR_READ) if pids else None

    def _environment(self) -> Mapping[str, str]:
        """The driver starts sooner with one card. A list that is already set may leave this one out, and stands."""
        env = self.profile.site.env
        if not self.vendor.listed_by_uuid or not self.card.uuid or (os.environ | env).keys() & set(HIDING_FROM_TORCH):
            return env
        return env | self.vendor.environment([self.card], list, env)

    def _give_context(self) -> bool:
        self._start_up(Call(bare_card.open_card, self.torch_device().index, self.card.architecture))
        return True
