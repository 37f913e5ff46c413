"""Set an acceptance up. All bad input is found here, before any load."""

import os
import platform
import signal
import socket
import threading
from contextlib import suppress
from datetime import datetime
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import FrameType

import pytest

from pytest_gpuaccept import __version__
from pytest_gpuaccept.runtime.torch_errors import HIDING_FROM_TORCH
from pytest_gpuaccept.groups.rdma.adapters import Adapters
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.groups.rdma.fabric import fabric_of
from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.core.names import GROUPS
from pytest_gpuaccept.core.profile import Profile, override_key
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.plugin import fixtures, timings
from pytest_gpuaccept.plugin.collection import Collection
from pytest_gpuaccept.plugin.ending import Ending
from pytest_gpuaccept.runtime.recorder import Recorder
from pytest_gpuaccept.plugin.running import Running
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.profiles.matching import Profiles, is_auto, profiles_for
from pytest_gpuaccept.reports.folder import Copies, RunFolder
from pytest_gpuaccept.rig import discovery
from pytest_gpuaccept.runtime.machine import Logbook, Machine
from pytest_gpuaccept.runtime.node import Rig

_ONLY_LISTING = ("collectonly", "markers", "showfixtures", "show_fixtures_per_test", "setuponly", "setupplan")


def start_acceptance(config: pytest.Config) -> None:
    for group in GROUPS:
        config.addinivalue_line("markers", f"{group}: the {group} checks of a GPU server acceptance")
    try:
        _start(config)
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None


def _start(config: pytest.Config) -> None:
    option, started = config.option, datetime.now().astimezone()
    listing = any(getattr(option, name, False) for name in _ONLY_LISTING)
    copies = Copies() if listing else _take_over_copies(config)
    _refuse_conflicts(config)
    named = _named_profile(config)
    collection = Collection(config)
    sysroot = Path(option.hw_sysroot).expanduser()
    if not (sysroot / "sys").is_dir() and sysroot != Path("/"):
        raise BadInput(f"--hw-sysroot: there is no folder {sysroot / 'sys'}")
    reports = Path(option.hw_report_dir).expanduser().absolute()
    folder = None if listing else RunFolder(reports, socket.gethostname(), started, copies)
    if folder:
        config.add_cleanup(folder.free_reserve)
        _interrupt_on_signals(config)

    machine, profiles = _find_machine(
        config,
        named,
        sysroot,
        Logbook(folder.evidence / "discovery.log", folder.keep_evidence) if folder else Logbook(),
    )
    machine.ports = Adapters(PciBus(sysroot)).ports()
    fabric = fabric_of(machine.ports, profiles.host)
    for port in machine.ports:
        port.in_fabric = port.name in fabric
    collection.cards, collection.ports = machine.cards, [port.name for port in machine.ports if port.in_fabric]
    timings.place_storage(config, reports)
    config.pluginmanager.register(collection, "gpuaccept-collection")
    config.pluginmanager.register(fixtures, "gpuaccept-fixtures")
    if folder is None:
        if getattr(option, "setuponly", False):
            option.setupplan = True
        return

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
        notes=list(
            dict.fromkeys(
                [*(note for one in (profiles.host, *profiles.cards.values()) for note in one.notes), *machine.notes]
            )
        ),
    )
    recorder = Recorder(run, folder)
    rig = Rig(machine, profiles, run.level, sysroot, folder)
    config.add_cleanup(rig.close)
    running = config.stash[fixtures.RUNNING] = Running(config, recorder, rig, profiles, collection)
    config.pluginmanager.register(running, "gpuaccept-running")
    config.pluginmanager.register(Ending(config, running), "gpuaccept-ending")


def _take_over_copies(config: pytest.Config) -> Copies:
    """pytest's own JUnit writer leaves the last run's file on a kill, and a green one on Ctrl-C."""
    typed = (getattr(config.option, name, None) for name in ("xmlpath", "htmlpath"))
    copies = Copies(*(Path(os.path.expandvars(path)).expanduser().absolute() if path else None for path in typed))
    config.option.xmlpath = None
    copies.claim()
    return copies


def _refuse_conflicts(config: pytest.Config) -> None:
    if getattr(config.option, "numprocesses", None) or getattr(config.option, "tx", None):
        raise BadInput(
            "-n cannot be used in an acceptance: checks that share a card spoil each other's measurements. "
            "All cards are already tested at once."
        )
    if getattr(config.option, "benchmark_compare_fail", None):
        raise BadInput(
            "--benchmark-compare-fail would fail the run behind the verdict's back; set a limit in the profile"
        )


def _named_profile(config: pytest.Config) -> Profile | None:
    reference, folder = config.option.hw_profile, Path()
    if reference is None:
        reference, folder = (
            config.getini("hw_profile") or "auto",
            config.inipath.parent if config.inipath else folder,
        )
    if is_auto(reference):
        return None
    return load_profile(reference, config.option.hw_set, folder)


def _find_machine(
    config: pytest.Config, named: Profile | None, sysroot: Path, logbook: Logbook
) -> tuple[Machine, Profiles]:
    if named and named.device == "cpu":
        machine = discovery.cpu_machine()
    else:
        # Until the cards are known, only the overrides that hold for any card can be applied.
        of_any_card = [one for one in config.option.hw_set if override_key(one)[0] in ("site", "workload")]
        machine = discovery.discover(PciBus(sysroot), named or load_profile("generic", of_any_card), logbook)
        hiding = {name: os.environ[name] for name in HIDING_FROM_TORCH if name in os.environ}
        logbook.keep("discovery.log", f"Variables that hide cards: {hiding or 'none'}\n")
        if not (named or machine.cards):
            machine = discovery.cpu_machine()
    config.add_cleanup(machine.close)
    if config.option.hw_gpus is not None:
        discovery.select(machine.cards, config.option.hw_gpus)
    return machine, profiles_for(machine.cards, named, config.option.hw_set)


def _interrupt_on_signals(config: pytest.Config) -> None:
    """A scheduler's SIGTERM, or a dropped SSH session, ends the run as Ctrl-C does: with its reports."""

    def interrupt(number: int, _frame: FrameType | None) -> None:
        raise KeyboardInterrupt(signal.Signals(number).name)

    if threading.current_thread() is not threading.main_thread():
        return
    for number in (signal.SIGTERM, signal.SIGHUP):
        # nohup ignores SIGHUP, and means it.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, interrupt)
            config.add_cleanup(partial(_restore, number))


def _restore(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)


def _software() -> dict[str, str]:
    found = {
        "pytest-gpuaccept": __version__,
        "python": platform.python_version(),
        "kernel": platform.release(),
    }
    for package in ("pytest", "torch", "triton", "nvidia-ml-py"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
