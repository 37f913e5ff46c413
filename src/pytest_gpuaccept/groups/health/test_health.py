"""How was each card doing before any load? None of this needs torch, unless a resting link must be woken."""

from collections import Counter

import pytest

from pytest_gpuaccept.model.catalogue import METRICS, SENSORS, THROTTLE_REASONS
from pytest_gpuaccept.core.device import Health
from pytest_gpuaccept.core.errors import Fault, NotApplicable, Unavailable
from pytest_gpuaccept.core.names import HOST
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.loads import Loads, workload_target
from pytest_gpuaccept.profiles.matching import Profiles
from pytest_gpuaccept.runtime.readings import Reading, count_events, link_state, name_events, name_processes
from pytest_gpuaccept.runtime.node import Rig

pytestmark = pytest.mark.health


def test_host_setup(gpus: list[Gpu], rig: Rig, judge: Judge) -> None:
    """Shared and lockable memory are large enough for the cards to work together."""
    _needs_a_gpu(rig)
    if len(gpus) < 2 and not rig.host.has_rdma_adapter():
        raise NotApplicable("one card with no RDMA adapter needs neither shared nor locked memory")
    if len(gpus) > 1:
        judge("setup.shm", rig.host.shm_gibibytes(), on=HOST)
    if rig.host.has_rdma_adapter():
        judge("setup.memlock", rig.host.lockable_gibibytes(), on=HOST)


def test_idle(gpu: Gpu, rig: Rig, judge: Judge) -> None:
    """Each card is cool, unthrottled and free."""
    health = gpu.station.health()
    idle = health.idle
    judge("idle.power", idle.power, on=gpu)
    for sensor in SENSORS:
        judge(f"idle.temp_{sensor}", getattr(idle, f"temp_{sensor}"), on=gpu)
    for reason in THROTTLE_REASONS:
        judge(f"idle_throttle.{reason}", None if idle.throttle is None else reason in idle.throttle, on=gpu)
    processes = name_processes({pid: rig.host.process_name(pid) for pid in sorted(idle.pids or ())})
    judge("idle.other_processes", None if idle.pids is None else len(idle.pids), on=gpu, detail=processes)


def test_memory_errors(gpu: Gpu, judge: Judge) -> None:
    """ECC is on, and no memory has failed or waits for repair."""
    health = gpu.station.health()
    judge.readings(_owed_by("test_memory_errors", gpu, health))
    for fact in ("ecc_mode", "recovery_action"):
        judge.fact(fact, health.facts.get(fact), on=gpu)


def test_settings(gpu: Gpu, judge: Judge) -> None:
    """Nothing is set that holds the card back, or keeps work off it."""
    health = gpu.station.health()
    judge.readings(_owed_by("test_settings", gpu, health))
    for fact in ("mig_mode", "compute_mode", "persistence", "performance_level"):
        judge.fact(fact, health.facts.get(fact), on=gpu)
    if gpu.card.problem and gpu.card.problem.cause not in health.facts:
        raise Fault(gpu.card.problem)


def test_kernel_log(gpu: Gpu, rig: Rig, judge: Judge) -> None:
    """The kernel has logged no fault of this card, or of its PCIe path, since boot."""
    _needs_the_log(rig, judge)
    judge.readings(count_events("kernel_log", gpu.name, rig.events.history.get(gpu.name, [])))


def test_kernel_log_of_host(rig: Rig, judge: Judge) -> None:
    """Nor any fault of an NVSwitch, of another PCIe device, or of a card that has since vanished."""
    _needs_the_log(rig, judge)
    judge.readings(count_events("kernel_log", HOST, rig.events.history.get(HOST, [])))
    if removed := rig.events.of_removed_cards:
        judge.note(f"Not charged, since another card has that slot now: {name_events(removed)}.")


def test_firmware(gpus: list[Gpu], judge: Judge) -> None:
    """Like cards run one firmware."""
    known = [gpu for gpu in gpus if gpu.card.vbios]
    models = [model for model, count in Counter(gpu.card.make for gpu in known).items() if count > 1]
    if not models:
        raise NotApplicable("no two like cards tell their firmware")
    for model in models:
        versions = {gpu.name: str(gpu.card.vbios) for gpu in known if gpu.card.make == model}
        judge.spread("firmware.versions", versions, model=model)


def test_pcie_link(gpu: Gpu, rig: Rig, loads: Loads, hw_profile: Profiles, judge: Judge) -> None:
    """Every link from the card to the root runs as wide and as fast as the card can."""
    _needs_a_gpu(rig)
    if gpu.card.problem and gpu.card.problem.kind == "hardware":
        raise Fault(gpu.card.problem)
    if health := gpu.station.sensors.health:
        judge.readings(_owed_by("test_pcie_link", gpu, health))
    state = list(link_state(gpu.card, gpu.station.sensors.links()))
    if all(reading.value is None for reading in state):
        raise Unavailable("neither the driver nor sysfs tells the state of the link")
    # A resting link slows down to save power, so only a link under load can fail.
    if any(judge.would_fail(reading) for reading in state):
        wake = workload_target("host_copies.measure")
        load = loads.call(gpu.name, wake, (hw_profile.of(gpu).workload, "quick", "h2d", "alone"), None, watch_link=True)
        state = list(link_state(gpu.card, load.links))
    judge.readings(state)


def _owed_by(check: str, gpu: Gpu, health: Health) -> list[Reading]:
    return [
        Reading(metric, gpu.name, value, reference=health.defaults.get(metric))
        for metric, value in health.numbers.items()
        if METRICS[metric].check == check
    ]


def _needs_a_gpu(rig: Rig) -> None:
    if all(card.vendor == "cpu" for card in rig.cards):
        raise NotApplicable("there is no GPU in this run")


def _needs_the_log(rig: Rig, judge: Judge) -> None:
    _needs_a_gpu(rig)
    if why := rig.events.closed_because:
        judge.note(f"Faults from before the run are not known: {why}. Run as root, or give the container /dev/kmsg.")
        raise Unavailable(why)
