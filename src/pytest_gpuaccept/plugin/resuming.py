"""--hw-resume: take over what still stands of an earlier run, and select the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from pytest_gpuaccept.core import BadInput
from pytest_gpuaccept.core.group import declared_check
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.core.record import Case, Run
from pytest_gpuaccept.core.record_file import record_path
from pytest_gpuaccept.evaluation.retest import Retest, refuse_if_foreign
from pytest_gpuaccept.evaluation.settings import with_former_defaults
from pytest_gpuaccept.profiles.matching import Profiles
from pytest_gpuaccept.reports.folder import RunFolder
from pytest_gpuaccept.reports.saved_run import open_run


class Resumption:
    def __init__(self, given: Path) -> None:
        self._given = given
        with self._as_its_error():
            self.saved = open_run(given).run
        # Now, since `latest` is about to point elsewhere.
        record = record_path(given).resolve()
        self._folder = record.parent if record.name == "run.json" else None
        self._name = (self._folder or record).name

    def inherit(self, config: pytest.Config, *, names_a_profile: bool) -> Profile | None:
        """Fills in the options that were not repeated. Returns the saved profile, unless each card had its own."""
        option, saved = config.option, self.saved
        option.hw_level, option.hw_strict = option.hw_level or saved.level, option.hw_strict or saved.strict
        if names_a_profile:
            return None
        if option.hw_set:
            raise BadInput("--hw-set needs --hw-profile, since a saved profile is resolved already")
        option.hw_set = saved.overrides
        return saved.profile if all(one == saved.profile for one in saved.card_profiles.values()) else None

    def with_its_defaults(self, profiles: Profiles) -> Profiles:
        """What runs now is measured for as long as what is kept."""
        cards = {name: with_former_defaults(profile, self.saved, name) for name, profile in profiles.cards.items()}
        return Profiles(with_former_defaults(profiles.host, self.saved), cards)

    def refuse_if_foreign(self, run: Run) -> None:
        with self._as_its_error():
            refuse_if_foreign(self.saved, run)

    def begin(self, run: Run, folder: RunFolder | None) -> None:
        """Once `run` knows its machine."""
        self._retest = Retest(self.saved, self._name, run)
        run.history = self._retest.history()
        if folder and self._folder:
            folder.keep_earlier(self._folder)

    def select(self, possible: list[Case], chosen: set[str]) -> set[str]:
        """By id. The state is read again whatever was chosen, since a repair can disturb any part."""
        of_state = {case.id for case in possible if declared_check(case).reads_state}
        return of_state | (chosen & self._retest.due(possible))

    def carry_into(self, run: Run) -> None:
        self._retest.carry_into(run)

    @contextmanager
    def _as_its_error(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            raise BadInput(f"--hw-resume={self._given}: {error}") from None
