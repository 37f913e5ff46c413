"""Set an acceptance up. All bad input is found here, before any load."""

import errno
from functools import partial
from pathlib import Path

import pytest

from pytest_gpuaccept.core import BadInput, Problem, msg
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.core.record import NO_RUN, Run
from pytest_gpuaccept.evaluation.settings import with_former_defaults
from pytest_gpuaccept.evaluation.verdict import evaluate, with_problem
from pytest_gpuaccept.plugin import fixtures, hookspecs, printable_terminal
from pytest_gpuaccept.plugin.all_cards import AllCards
from pytest_gpuaccept.plugin.collection import NO_FORKING, Collection, group_plugins
from pytest_gpuaccept.plugin.entry import EXIT_CODE, add_group_markers
from pytest_gpuaccept.plugin.interruptions import Interruptions
from pytest_gpuaccept.plugin.options import typed_arguments
from pytest_gpuaccept.plugin.outcomes import CaseRecorder
from pytest_gpuaccept.plugin.planning import Planner
from pytest_gpuaccept.plugin.progress import Progress
from pytest_gpuaccept.plugin.reporting import Reporter
from pytest_gpuaccept.plugin.resuming import Resumption
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.profiles.matching import Profiles, is_auto, profiles_for
from pytest_gpuaccept.reports.folder import Copies, RunFolder
from pytest_gpuaccept.reports.named_copies import copy_path
from pytest_gpuaccept.runtime import discovery
from pytest_gpuaccept.runtime.beginning import begin_record, sysroot_of, with_machine
from pytest_gpuaccept.runtime.session import Session
from pytest_gpuaccept.runtime.vendor import Machine
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.system.streams import outlive_the_reader

_ONLY_LISTING = (
    "collectonly", "markers", "showfixtures", "show_fixtures_per_test", "setuponly", "setupplan", "cacheshow",
)  # fmt: skip


def configure_acceptance(config: pytest.Config) -> None:
    add_group_markers(config)
    for name, meaning in hookspecs.MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    config.pluginmanager.add_hookspecs(hookspecs)
    for plugin in (fixtures, printable_terminal, *group_plugins()):
        config.pluginmanager.register(plugin)
    try:
        _configure(config)
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None


def _configure(config: pytest.Config) -> None:
    option, copies = config.option, _take_over_copies(config)
    _refuse_conflicts(config)
    earlier = None if option.hw_resume is None else Resumption(Path(option.hw_resume).expanduser())
    names_a_profile = option.hw_profile is not None or bool(config.getini("hw_profile"))
    named = (earlier and earlier.inherit(config, names_a_profile=names_a_profile)) or _named_profile(config)
    collection = Collection(config)
    sysroot, reports = sysroot_of(option.hw_sysroot), Path(option.hw_report_dir).expanduser().absolute()
    if option.gpuaccept_plan:
        reports = Path(option.gpuaccept_plan).parent
    _set_benchmark_defaults(config, reports)
    config.pluginmanager.register(collection, "gpuaccept-collection")
    config.pluginmanager.register(AllCards(collection), "gpuaccept-all-cards")
    run = _begin_record(config, named, sysroot)
    if earlier:
        # Before `latest` moves. Under `auto` the settings are known only with the cards.
        profile = with_former_defaults(named, earlier.saved) if named else earlier.saved.profile
        earlier.refuse_if_foreign(run.replace(profile=profile))
    if any(getattr(option, name, False) for name in _ONLY_LISTING):
        machine, profiles = _find_machine(config, named, run.profile, sysroot, None)
        collection.use_machine(config, machine, profiles.host, run.level)
        if getattr(option, "setuponly", False):
            option.setupplan = True
        return

    config.stash[EXIT_CODE] = pytest.ExitCode.TESTS_FAILED
    # The evidence goes to the run folder, so nothing that befalls the terminal ends the run.
    config.add_cleanup(outlive_the_reader(errno.errorcode).close)
    interruptions = Interruptions(config)
    config.pluginmanager.register(interruptions, "gpuaccept-interruptions")
    unbegun = Problem("evidence", NO_RUN, msg("the run ended before its checks began"))
    folder = RunFolder(reports, run.host, run.started, copies, first=evaluate(with_problem(run, unbegun)))
    config.add_cleanup(folder.free_reserve)

    machine, profiles = _find_machine(config, named, run.profile, sysroot, folder)
    profiles = earlier.with_its_defaults(profiles) if earlier else profiles
    collection.use_machine(config, machine, profiles.host, run.level)
    run = with_machine(run, machine, profiles)
    if earlier:
        earlier.refuse_if_foreign(run)
    session = config.stash[fixtures.SESSION] = Session(run, machine, profiles, sysroot, folder)
    config.add_cleanup(session.close)
    config.pluginmanager.register(
        cases := CaseRecorder(session, folder, collection, interruptions), "gpuaccept-outcomes"
    )
    if earlier:
        earlier.begin(run, None if option.gpuaccept_plan else folder)
        collection.reselect, cases.on_planned = earlier.select, earlier.carry_into
    if option.gpuaccept_plan:
        config.pluginmanager.register(Planner(session, Path(option.gpuaccept_plan)), "gpuaccept-planning")
        return
    config.pluginmanager.register(progress := Progress(config, session), "gpuaccept-progress")
    config.pluginmanager.register(Reporter(config, session, folder, interruptions, progress), "gpuaccept-reporting")


def _begin_record(config: pytest.Config, named: Profile | None, sysroot: Path) -> Run:
    option = config.option
    run = begin_record(("pytest", *config.invocation_params.args), named, option.hw_set, sysroot)
    return run.replace(level=option.hw_level or run.level, strict=option.hw_strict)


def _take_over_copies(config: pytest.Config) -> Copies:
    """pytest's own JUnit writer leaves the last run's file on a kill, and a green one on Ctrl-C."""
    typed = (getattr(config.option, name, None) for name in ("xmlpath", "htmlpath", "hw_prometheus"))
    copies = Copies(*(copy_path(path) if path else None for path in typed))
    for name in filter(partial(hasattr, config.option), ("xmlpath", "htmlpath")):
        setattr(config.option, name, None)
    if config.option.gpuaccept_plan:
        return Copies()
    copies.claim()
    return copies


def _set_benchmark_defaults(config: pytest.Config, reports: Path) -> None:
    """pytest-benchmark would otherwise make .benchmarks/ in the working directory."""
    asked = any(argument.startswith("--benchmark-") for argument in typed_arguments(config))
    config.stash[fixtures.WANTS_TIMINGS] = asked or config.option.verbose > 0
    if getattr(config.option, "benchmark_storage", None) == "file://./.benchmarks":
        config.option.benchmark_storage = f"file://{reports / 'benchmarks'}"
    if hasattr(config.option, "benchmark_columns") and not config.option.benchmark_columns:
        config.option.benchmark_columns = ["min", "median", "max", "rounds"]


def _refuse_conflicts(config: pytest.Config) -> None:
    if getattr(config.option, "numprocesses", None) or getattr(config.option, "tx", None):
        raise BadInput(
            "-n cannot be used in an acceptance: checks that share a card spoil each other's measurements. "
            "All cards are already tested at once."
        )
    if getattr(config.option, "forked", False):
        raise BadInput(f"--forked {NO_FORKING}")
    if getattr(config.option, "benchmark_compare_fail", None):
        raise BadInput("--benchmark-compare-fail would fail the run but not the verdict; set a limit in the profile")


def _named_profile(config: pytest.Config) -> Profile | None:
    reference, folder = config.option.hw_profile, Path()
    if reference is None:
        reference, folder = config.getini("hw_profile") or "auto", config.inipath.parent if config.inipath else folder
    return None if is_auto(reference) else load_profile(reference, config.option.hw_set, folder)


def _find_machine(
    config: pytest.Config, named: Profile | None, first: Profile, sysroot: Path, folder: RunFolder | None
) -> tuple[Machine, Profiles]:
    machine = discovery.discover(PciBus(sysroot), first, folder, or_cpu=not named)
    config.add_cleanup(machine.close)
    if config.option.hw_gpus is not None:
        discovery.select(machine.cards, config.option.hw_gpus)
    profiles = profiles_for(machine.cards, named, config.option.hw_set)
    config.hook.pytest_gpuaccept_discover(machine=machine, profile=profiles.host, sysroot=sysroot)
    return machine, profiles
