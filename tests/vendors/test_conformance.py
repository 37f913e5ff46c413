"""What every vendor in `installed.VENDORS` must do, on its stand-in from `vendor_standins.py`."""

import json
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from vendor_standins import CARDS, STANDINS, discovered

from pytest_gpuaccept.core.device import READINGS, Card, TorchDevice
from pytest_gpuaccept.core.registry import registry
from pytest_gpuaccept.core.subjects import HOST
from pytest_gpuaccept.installed import VENDORS
from pytest_gpuaccept.runtime.events import Events
from pytest_gpuaccept.runtime.vendor import vendor_of
from pytest_gpuaccept.system.pci import PciBus
from running import processes_naming
from standins.server import bus_id

POWER_CAP = {"value": 500.0, "default": 700.0, "unit": "W"}


@pytest.fixture(scope="module", params=VENDORS)
def healthy(request, tmp_path_factory):
    standin = STANDINS[request.param]
    server = standin.server(tmp_path_factory.mktemp(request.param))
    with discovered(server) as machine:
        vendor = registry().vendors[request.param]
        yield SimpleNamespace(
            standin=standin, server=server, vendor=vendor, cards=machine.cards, monitors=machine.monitors
        )


@pytest.fixture(params=registry().gpu_vendors)
def gpu_standin(request):
    return STANDINS[request.param]


def test_discovery_finds_each_card_once(healthy):
    cards, prefix = healthy.cards, "gpu" if healthy.vendor.is_gpu else "cpu"
    assert [(card.name, card.index) for card in cards] == [(f"{prefix}{index}", index) for index in range(CARDS)]
    assert {(vendor_of(card), card.selection, card.problem, card.no_sensors) for card in cards} == {
        (healthy.vendor, "selected", None, None)
    }
    assert len({card.make for card in cards}) == 1
    assert list(healthy.monitors) == [card.name for card in cards if card.is_gpu]
    if healthy.vendor.is_gpu:
        assert [card.bus_id for card in cards] == [bus_id(index) for index in range(CARDS)]
        assert all(card.pci_id.startswith(f"{healthy.vendor.pci.vendor_id}:") for card in cards)
        assert all(card.memory_bytes and card.driver and card.architecture for card in cards)
        assert len({card.uuid for card in cards}) == CARDS


def test_health_and_counters_use_declared_names_and_show_no_errors(healthy):
    for monitor in healthy.monitors.values():
        health, counters = monitor.health(), monitor.counters()
        link_counts = health.interconnect.counts if health.interconnect else {}
        assert {*health.numbers, *health.defaults, *counters, *link_counts} <= registry().metrics.keys()
        assert health.facts.keys() <= registry().facts.keys()
        assert health.shutdown.keys() <= set(READINGS)
        assert health.numbers["ecc.uncorrected"] == counters["growth.ecc_uncorrected"] == 0
        monitor.catch_up(health.idle.time)
        assert monitor.counters() == counters


def test_an_idle_card_gives_plausible_samples_and_no_warnings(healthy):
    for monitor in healthy.monitors.values():
        for sample in (monitor.health().idle, monitor.sample()):
            assert 10 < sample.power < 200
            assert 15 < sample.temp_edge < 60
            assert 100 < sample.clock < 3000
            assert sample.busy == 0
            assert not sample.pids
        assert monitor.link().width in (None, 16)
        assert all(counter.since(counter) == 0 for counter in monitor.bytes_sent().values())
        assert not monitor.new_events()
        assert monitor.warnings() == []


def test_unknown_is_never_zero(gpu_standin, tmp_path):
    server = gpu_standin.server(tmp_path)
    gpu_standin.remove_sensors(server)
    with discovered(server) as machine:
        lacking, whole = (
            (
                monitor.sample().temp_mem,
                monitor.health().numbers.get("ecc.uncorrected"),
                monitor.counters().get("growth.ecc_uncorrected"),
            )
            for monitor in machine.monitors.values()
        )
    assert lacking == (None, None, None)
    assert None not in whole


def test_a_card_that_left_the_bus_is_listed_as_lost(gpu_standin, tmp_path):
    server = gpu_standin.server(tmp_path)
    server.remove_card(1, from_bus=False)
    (server.root / "sys/bus/pci/devices" / bus_id(1) / "config").write_bytes(b"\xff" * 64)
    with discovered(server) as machine:
        sound, lost = machine.cards
    assert (sound.problem, lost.bus_id) == (None, bus_id(1))
    assert (lost.problem.kind, lost.problem.cause, lost.problem.action) == ("hardware", "lost", "reseat")


def test_closing_ends_every_worker_and_can_be_repeated(gpu_standin, tmp_path):
    server = gpu_standin.server(tmp_path)
    with discovered(server) as machine:
        assert processes_naming(server.file)
    assert not processes_naming(server.file)
    machine.close()


def test_log_lines_are_classified_and_charged_to_their_card(healthy):
    assert bool(healthy.standin.log) == bool(healthy.vendor.log_rules.sources)
    healthy.server.log("boot")
    with closing(Events(PciBus(healthy.server.root), healthy.cards)) as events:
        for line, expected in healthy.standin.log.items():
            healthy.server.log(line.format(bus_id=bus_id(1)))
            found = events.take("gpu1")
            assert [(event.severity, event.component) for event in found] == [expected] * bool(expected)
            assert all(event.source in healthy.vendor.log_rules.sources and event.meaning.template for event in found)
            assert events.take("gpu0") == events.take(HOST) == []


def test_advice_is_translatable_and_has_an_action(healthy):
    codes = {"limit", *registry().facts, *(rule.cause for rule in registry().rules)}
    given = {code: remedy for code in codes if (remedy := healthy.vendor.remedy(code, healthy.cards[1], POWER_CAP))}
    assert given.keys() == healthy.standin.advice.keys()
    for code, remedy in given.items():
        assert healthy.standin.advice[code] in remedy
        assert remedy.template
        assert remedy.action


def test_torch_devices_are_matched_by_identity_and_never_by_order(healthy):
    for card in (card for card in healthy.cards if card.is_gpu):
        other, own = (TorchDevice(n, "", 1, None, at) for n, at in enumerate(("0000:ff:00.0", card.bus_id)))
        assert healthy.vendor.find_in_torch(card, [other, own]) is own
        assert healthy.vendor.find_in_torch(card, [own, own]) is None
        assert healthy.vendor.find_in_torch(card, [TorchDevice(0, "", 1, None, None)]) is None


def test_a_program_sees_the_given_cards_in_their_order(healthy):
    first, second = healthy.cards
    shown = healthy.vendor.environment([second, first], lambda: [1, 0], {"CUDA_VISIBLE_DEVICES": "5,3"})
    assert bool(shown) == healthy.vendor.is_gpu
    assert set(shown.values()) <= {"3,5", f"{second.uuid},{first.uuid}"}


@pytest.mark.parametrize("name", VENDORS)
def test_what_it_declares_is_known_to_the_core(name):
    vendor = registry().vendors[name]
    assert vendor.name == name
    assert vendor.software().keys() <= registry().facts.keys()
    assert Card("gpu0", 0, name).make == name
    for parser in vendor.parsers.values():
        read, sound = parser("")
        assert not sound
        assert json.loads(json.dumps(read))["problems"]


def test_loading_the_vendors_imports_no_driver_or_discovery():
    imports = "; ".join(f"import pytest_gpuaccept.vendors.{name}.vendor" for name in VENDORS)
    printed = subprocess.check_output([sys.executable, "-c", f"import sys; {imports}; print(*sys.modules)"], text=True)
    assert not {"pynvml", "torch", "discovery", "monitor"} & {name.rpartition(".")[2] for name in printed.split()}
