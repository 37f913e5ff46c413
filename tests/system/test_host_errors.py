"""The host's own errors. The lines follow the kernel's aer.c, cper.c, edac_mc.c, mce/core.c and mce_amd.c."""

import pytest

from fault_table import GEMM, apei
from pytest_gpuaccept.cli.parse import parse_kernel_log
from pytest_gpuaccept.runtime.events import log_parser

NIC = "0000:9a:00.0"
PCIE = ("section_type: PCIe error", f"device_id: {NIC}", "vendor_id: 0x15b3, device_id: 0x101b")
STATUS = (f"mlx5_core {NIC}: AER: aer_status: 0x00000040, aer_mask: 0x00002000", f"mlx5_core {NIC}:    [ 6] BadTLP")
SEVERITY_MASK = f"mlx5_core {NIC}: AER: aer_uncor_severity: 0x00062030"
LOGGED = "mce: [Hardware Error]: Machine check events logged"
UE = "EDAC MC1: 0 UE memory read error on DIMM_B2 (channel:1 slot:0 page:0x1)"


def intel(status):
    return f"mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: {status}"


def amd(heading, status):
    return [f"[Hardware Error]: {heading}", f"[Hardware Error]: CPU:3 (19:11:1) MC21_STATUS[-|-|MiscV]: 0x{status}"]


CASES = {
    "corrected PCIe, though the record has a severity mask": (
        [*apei("corrected", *PCIE, "aer_uncor_severity: 0x00062030"), *STATUS],
        [("aer_corrected", NIC)],
    ),
    "fatal PCIe, from the firmware and then the driver": ([*apei("fatal", *PCIE), *STATUS, SEVERITY_MASK], [("aer_uncorrected", NIC)]),
    "the driver's lines alone": ([*STATUS, *STATUS, SEVERITY_MASK], [("aer_corrected", NIC), ("aer_uncorrected", NIC)]),
    "a PCIe record with no device": (apei("fatal", PCIE[0]), [("aer_uncorrected", "")]),
    "two sections of one record": (
        [*apei("fatal", "section_type: ARM processor error"), *apei("corrected", *PCIE)[1:]],
        [("host_uncorrected", "ARM processor"), ("aer_corrected", NIC)],
    ),
    "a record that is cut off": (apei("recoverable")[:1], [("host_uncorrected", "")]),
    "a record for information": (apei("info", "section type: unknown"), []),
    "a DIMM, from the firmware": (apei("corrected", "section_type: memory error", "DIMM location: P0 A1"), [("host_notice", "P0 A1")]),
    "a DIMM, from all three": ([*apei("recoverable", "section_type: memory error"), LOGGED, intel("bd80000000100134"), UE], [("host_uncorrected", "DIMM_B2")]),
    "two errors of one DIMM": ([UE, UE], [("host_uncorrected", "DIMM_B2")] * 2),
    "Intel, corrected": ([LOGGED, intel("8c00104000010090")], [("host_notice", "CPU 12, bank 7")]),
    "Intel, uncorrected": ([intel("be00000000800400")], [("host_uncorrected", "CPU 12, bank 7")]),
    "AMD, corrected": (amd("Corrected error, no action required.", "dc2040000000011b"), [("host_notice", "CPU 3, bank 21")]),
    "AMD, deferred": (amd("Deferred error, no action required.", "9c20100000000011"), [("host_uncorrected", "CPU 3, bank 21")]),
    "a page was poisoned": (["Memory failure: 0x51d93e2: recovery action for dirty LRU page: Recovered"], [("host_uncorrected", "")]),
    "of unknown severity": ([LOGGED], [("host_notice", "unknown severity")]),
    "from the boot before": (["BERT: Error records from previous boot:", *apei("fatal", "section_type: memory error")], [("host_earlier_boot", "memory")]),
    "left in a bank": ([intel("ee0000000040110a"), "mce: [Hardware Error]: TSC 0 ADDR fef20080"], [("host_earlier_boot", "bank 7")]),
    "a sound boot": (["EDAC MC: Ver: 3.0.0", "EDAC MC0: Giving out device to module i10nm_edac", "mce: CPU0: Thermal monitoring enabled (TM1)", "GHES: APEI firmware first mode is enabled"], []),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_each_error_is_one_event_that_names_its_part(name):
    lines, expected = CASES[name]
    text = "".join(f"[    2.{number:06}] {line}\n" for number, line in enumerate(lines))
    events = log_parser().feed(text)
    assert [event.severity for event in events] == [severity for severity, _ in expected]
    assert all(part in f"{event.bus_id} {event.meaning}" for event, (_, part) in zip(events, expected, strict=True))
    assert parse_kernel_log(text)[1] == all(severity in ("host_notice", "aer_corrected") for severity, _ in expected)


def test_errors_far_apart_in_time_are_two():
    assert len(log_parser().feed(f"[100.0] {intel('bd80000000100134')}\n[900.0] {UE}\n")) == 2


def test_a_log_that_has_wrapped_is_judged_as_far_as_it_goes(server, accept):
    server.write("dev/kmsg", "6,52000,7200000000,-;eth0: link up\n")
    run = accept(server, "-k", "test_kernel_log")
    (gaps,) = run.measured("kernel_log.log_gaps")
    assert (run.verdict, gaps["outcome"]) == ("PARTIAL", "warned")
    assert "the first 52000 records are lost, and the log begins 7200 s after boot" in gaps["detail"]
    server.log(UE)
    assert accept(server, "-k", "test_kernel_log", profile="h100-sxm-x8").verdict == "REJECTED"


def test_a_hosts_error_during_a_load_rejects_the_host_and_no_card(server, accept):
    server.card(3)["once_loaded"] = {"kmsg": UE}
    run = accept(server, "--hw-gpus=3", *GEMM[1:])
    assert [(cause["cause"], cause["subjects"], cause["action"]) for cause in run.record["causes"]] == [
        ("host_error", ["host"], "replace")
    ]
