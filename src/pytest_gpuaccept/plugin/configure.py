"""Set an acceptance up. All bad input is found here, before any load."""

import os
import platform
import signal
import socket
from contextlib import suppress
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import pytest

from pytest_gpuaccept import __version__
from pytest_gpuaccept.core import BadInput, Message, msg
from pytest_gpuaccept.core.profile import Profile, override_key
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.installed import GROUPS
from pytest_gpuaccept.plugin import fixtures, hookspecs, printable_terminal
from pytest_gpuaccept.plugin.collection import Collection, group_plugins
from pytest_gpuaccept.plugin.outcomes import CaseRecorder
from pytest_gpuaccept.plugin.reporting import Reporter
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.profiles.matching import Profiles, is_auto, profiles_for
from pytest_gpuaccept.reports.folder import Copies, RunFolder
from pytest_gpuaccept.runtime import discovery
from pytest_gpuaccept.runtime.session import Session
from pytest_gpuaccept.runtime.vendor import Machine
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.system.signals import STOP_SIGNALS, handle_signals

_ONLY_LISTING = ("collectonly", "markers", "showfixtures", "show_fixtures_per_test", "setuponly", "setupplan")


def configure_acceptance(config: pytest.Config) -> None:
    markers = {group: f"the {group} checks of a GPU server acceptance" for group in GROUPS} | hookspecs.MARKERS
    for name, meaning in markers.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    config.pluginmanager.add_hookspecs(hookspecs)
    for plugin in (fixtures, printable_terminal, *group_plugins()):
        config.pluginmanager.register(plugin)
    try:
        _configure(config)
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None


def _configure(config: pytest.Config) -> None:
    option, started = config.option, datetime.now().astimezone()
    listing = any(getattr(option, name, False) for name in _ONLY_LISTING)
    copies = Copies() if listing else _take_over_copies(config)
    _refuse_conflicts(config)
    named, collection = _named_profile(config), Collection(config)
    sysroot, reports = Path(option.hw_sysroot).expanduser(), Path(option.hw_report_dir).expanduser().absolute()
    if not (sysroot / "sys").is_dir() and sysroot != Path("/"):
        raise BadInput(f"--hw-sysroot: there is no folder {sysroot / 'sys'}")
    folder = None if listing else RunFolder(reports, socket.gethostname(), started, copies)
    if folder:
        config.add_cleanup(folder.free_reserve)
        unhandled = [number for number in STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
        config.add_cleanup(handle_signals(_interrupt, unhandled).close)

    machine, profiles = _find_machine(config, named, sysroot, folder)
    collection.use_machine(config, machine)
    config.pluginmanager.register(collection, "gpuaccept-collection")
    _set_benchmark_defaults(config, reports)
    if folder is None:
        if getattr(option, "setuponly", False):
            option.setupplan = True
        return

    notes = [Message(note) for profile in (profiles.host, *profiles.cards.values()) for note in profile.notes]
    notes += machine.notes
    if profiles.host.device == "cpu":
        notes.append(msg("No GPU is tested: the workloads run small, on two CPU workers."))
    run = Run(
        host=socket.gethostname(),
        started=started,
        command=[os.fsencode(arg).decode(errors="replace") for arg in ("pytest", *config.invocation_params.args)],
        level=option.hw_level or (named.level if named else "quick"),
        strict=option.hw_strict,
        overrides=option.hw_set,
        software=_software(),
        profile=profiles.host,
        card_profiles=profiles.cards,
        cards=machine.cards,
        ports=machine.ports,
        notes=list(dict.fromkeys(notes)),
    )
    session = config.stash[fixtures.SESSION] = Session(run, machine, profiles, sysroot, folder)
    config.add_cleanup(session.close)
    config.pluginmanager.register(CaseRecorder(session, folder, collection), "gpuaccept-outcomes")
    config.pluginmanager.register(Reporter(config, session, folder), "gpuaccept-reporting")


def _take_over_copies(config: pytest.Config) -> Copies:
    """pytest's own JUnit writer leaves the last run's file on a kill, and a green one on Ctrl-C."""
    typed = (getattr(config.option, name, None) for name in ("xmlpath", "htmlpath"))
    copies = Copies(*(Path(os.path.expandvars(path)).expanduser().absolute() if path else None for path in typed))
    config.option.xmlpath = None
    copies.claim()
    return copies


def _interrupt(number: int, _frame: object) -> None:
    """However a run is asked to stop, it ends as on Ctrl-C: with its reports."""
    raise KeyboardInterrupt(signal.Signals(number).name)


def _set_benchmark_defaults(config: pytest.Config, reports: Path) -> None:
    """pytest-benchmark would otherwise make .benchmarks/ in the working directory."""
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
    if getattr(config.option, "benchmark_compare_fail", None):
        raise BadInput("--benchmark-compare-fail would fail the run but not the verdict; set a limit in the profile")


def _named_profile(config: pytest.Config) -> Profile | None:
    reference, folder = config.option.hw_profile, Path()
    if reference is None:
        reference, folder = config.getini("hw_profile") or "auto", config.inipath.parent if config.inipath else folder
    return None if is_auto(reference) else load_profile(reference, config.option.hw_set, folder)


def _find_machine(
    config: pytest.Config, named: Profile | None, sysroot: Path, folder: RunFolder | None
) -> tuple[Machine, Profiles]:
    # Until the cards are known, only the overrides that hold for any card can be applied.
    general = [one for one in config.option.hw_set if override_key(one)[0] in ("site", "workload")]
    machine = discovery.discover(PciBus(sysroot), named or load_profile("generic", general), folder, or_cpu=not named)
    config.add_cleanup(machine.close)
    if config.option.hw_gpus is not None:
        discovery.select(machine.cards, config.option.hw_gpus)
    profiles = profiles_for(machine.cards, named, config.option.hw_set)
    config.hook.pytest_gpuaccept_discover(machine=machine, profile=profiles.host, sysroot=sysroot)
    return machine, profiles


def _software() -> dict[str, str]:
    found = {"pytest-gpuaccept": __version__, "python": platform.python_version(), "kernel": platform.release()}
    for package in ("pytest", "torch", "triton", "nvidia-ml-py"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
