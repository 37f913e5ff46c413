from collections import Counter

import pytest

from pytest_gpuaccept.cli.parse import parse_kernel_log
from pytest_gpuaccept.runtime.events import log_parser
from pytest_gpuaccept.vendors.nvidia.log_rules import xid_event
from pytest_gpuaccept.vendors.nvidia.xids import SXIDS, XIDS, XIDS_BY_TEXT

SAMPLES = {
    "aer-correctable-gpu-and-root-port": {("aer_corrected", None, "00:01.0"): 1, ("aer_corrected", None, "01:00.0"): 1},
    "aer-enabled-boot-lines-healthy": {},
    "aer-fatal-syslog": {("aer_uncorrected", None, "00:03.1"): 1},
    "fallen-off-bus-no-xid-multiline": {("xid_hardware", None, "18:00.0"): 1},
    "kmsg-boot-no-xid": {},
    "kmsg-peermem-no-xid": {},
    "xid119-gsp-timeout-dmesg-T": {("xid_driver", 119, "9b:00.0"): 5},
    "xid13-xid31-journalctl": {("xid_application", 13, "af:00.0"): 1, ("xid_application", 31, "af:00.0"): 1},
    "xid13-xid43-dmesg-decode-iso": {("xid_application", 13, "38:00.0"): 16, ("xid_application", 43, "38:00.0"): 1},
    "xid31-dmesg-thread-tag": {("xid_application", 31, "2b:00.0"): 1},
    "xid48-dbe-bare": {("xid_hardware", 48, "07:00.0"): 1},
    "xid74-nvlink-kernel-prefix": {("xid_hardware", 74, "c1:00.0"): 1},
    "xid79-2017-no-pid-dmesg": {("xid_hardware", 79, "06:00.0"): 1},
    "xid79-sxid20034-dmesg": {
        ("xid_hardware", 79, "91:00.0"): 1,
        ("sxid_fatal", 20034, "05:00.0"): 2,
        ("sxid_fatal", 20034, "06:00.0"): 1,
        ("sxid_fatal", 20034, "07:00.0"): 1,
    },
    "xid94-xid95-mig-vendor-examples": {("xid_application", 94, "01:00.0"): 2, ("xid_hardware", 95, "01:00.0"): 1},
    "xid95-uncontained-bare": {("xid_hardware", 95, "37:00.0"): 1},
}


@pytest.mark.parametrize("name", SAMPLES)
def test_real_logs(samples, name):
    events = log_parser().feed((samples / f"kernel-log/{name}.txt").read_text())
    assert Counter((e.severity, e.code, e.bus_id.removeprefix("0000:")) for e in events) == SAMPLES[name]


def test_the_domain_tells_two_cards_apart():
    events = log_parser().feed("NVRM: Xid (PCI:0001:00:00): 48, x\nNVRM: Xid (PCI:000A:00:00): 13, y")
    assert [event.bus_id for event in events] == ["0001:00:00.0", "000a:00:00.0"]


@pytest.mark.parametrize(
    ("prefix", "seconds", "date"),
    [
        ("4,17,2500000,-;", 2.5, None),
        ("[   12.250000] ", 12.25, None),
        ("[Mon Jan  5 08:00:01 2026] ", None, "Mon Jan  5 08:00:01 2026"),
        ("2026-01-05T08:00:01+08:00 node kernel: ", None, "2026-01-05T08:00:01"),
        ("Jan  5 08:00:01 node kernel: ", None, "Jan  5 08:00:01"),
    ],
)
def test_times(prefix, seconds, date):
    (event,) = log_parser().feed(f"{prefix}NVRM: Xid (PCI:0000:01:00): 64, x")
    assert (event.seconds_since_boot, event.date) == (seconds, date)


def test_a_message_split_between_two_reads():
    parser = log_parser()
    assert parser.feed("NVRM: The NVIDIA GPU 0000:2a:00.0\n") == []
    assert [e.bus_id for e in parser.feed("NVRM: fallen off the bus and is not responding\n")] == ["0000:2a:00.0"]


def test_a_root_ports_notice_counts_where_no_report_follows():
    (event,) = log_parser().feed(
        "pcieport 0000:15:01.0: AER: Uncorrectable (Non-Fatal) error message received from 0000:18:00.0"
    )
    assert (event.severity, event.bus_id) == ("aer_uncorrected", "0000:18:00.0")


@pytest.mark.parametrize(
    ("code", "text", "severity"),
    [
        (149, "NETIR Fatal XC0", "xid_hardware"),
        (149, "NETIR Nonfatal XC0", "xid_notice"),
        (154, "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)", "xid_driver"),
        (154, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)", "xid_notice"),
        *((code, "", "xid_driver") for code in (110, 155, 157, 158, 161, 167, 168, 169, 173, 175)),
        *((code, "", "xid_application") for code in (94, 137)),
        (999, "", "xid_notice"),
    ],
)
def test_xids_that_say_how_bad_they_are(code, text, severity):
    assert xid_event(code, text=text).severity == severity


def test_a_real_amdgpu_log(samples):
    events = log_parser().feed((samples / "amdgpu-dmesg/ras-umc-counts-mi50.txt").read_text())
    seen = {(event.severity, event.meaning, event.bus_id) for event in events}
    assert ("xid_hardware", "uncorrectable error in umc", "0000:08:00.0") in seen
    assert ("xid_notice", "corrected error in umc", "0000:08:00.0") in seen


@pytest.mark.parametrize(
    ("line", "classes"),
    [
        ("hycu 0000:43:00.0: hycu: HCU reset begin!", ["xid_driver"]),
        ("hycu 0000:43:00.0: hycu: HCU reset(1) succeeded!", []),
        ("hycu 0000:43:00.0: XID:81", ["xid_application"]),
        ("hycu 0000:43:00.0: XID:79", ["xid_notice"]),
        ("amdgpu 0000:43:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block", []),
        ("amdgpu 0000:43:00.0: amdgpu: 3 new deferred hardware errors detected in umc block", ["xid_hardware"]),
        ("amdgpu 0000:43:00.0: {1}[Hardware Error]: Accelerator Check Architecture events logged", []),
        ("amdgpu 0000:43:00.0: amdgpu: [Hardware error] aca entry[00].STATUS=0xbaa000000000080b", ["xid_hardware"]),
        ("amdgpu 0000:43:00.0: {7}[Hardware Error]: ACA[01/02].STATUS=0x9c2040000000011b", ["xid_notice"]),
        ("amdgpu 0000:43:00.0: {7}[Hardware Error]: ACA[02/02].STATUS=0x9c2010000000011b", ["xid_hardware"]),
        ("amdgpu 0000:43:00.0: amdgpu: GPU reset(2) failed", ["xid_hardware"]),
        ("amdgpu 0000:43:00.0: amdgpu: ring gfx uses VM inv eng 0 on hub 0", []),
    ],
)
def test_amdgpu_and_hycu_lines(line, classes):
    assert [(event.severity, event.bus_id) for event in log_parser().feed(line)] == [
        (kind, "0000:43:00.0") for kind in classes
    ]


@pytest.mark.parametrize(
    ("line", "message", "component"),
    [
        ("NVRM: Xid (PCI:0000:01:00): 63, x", "Xid 63, row remapped", "memory"),
        ("NVRM: Xid (PCI:0000:01:00): 79, x", "Xid 79, fallen off the bus", ""),
        ("NVRM: Xid (PCI:0000:01:00): 999, x", "Xid 999", ""),
        ("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 48, Fatal, link 3", "SXid 48, link 3", ""),
        ("amdgpu: 2 correctable hardware errors detected in umc block", "amdgpu, corrected error in umc", "memory"),
        ("amdgpu: 1 uncorrectable hardware errors detected in gfx block", "amdgpu, uncorrectable error in gfx", ""),
        ("amdgpu: RAS records:300 exceed threshold:256", "amdgpu, too many bad pages in umc", "memory"),
        ("hycu 0000:43:00.0: XID:48", "hycu XID 48", ""),
        ("amdgpu 0000:43:00.0: XID:76 page fault (vmid 3)", "hycu XID 76, queue timeout", ""),
        ("amdgpu 0000:43:00.0: PCIe Bus Error: severity=Corrected", "AER, corrected", ""),
    ],
)
def test_an_event_has_a_message_and_a_component(line, message, component):
    (event,) = log_parser().feed(line)
    assert (event.message, event.component) == (message, component)


def test_parse_prints_the_released_keys():
    read, sound = parse_kernel_log("NVRM: GPU at PCI:0000:01:00: GPU-ab\n[ 2.5] NVRM: Xid (PCI:0000:01:00): 48, x\n")
    event = {"source": "Xid", "severity": "xid_hardware", "bus_id": "0000:01:00.0", "code": 48, "uuid": "GPU-ab"}
    event |= {"meaning": "double-bit ECC error", "seconds_since_boot": 2.5, "date": None}
    event |= {"line": "[ 2.5] NVRM: Xid (PCI:0000:01:00): 48, x"}
    assert (read, sound) == ({"lines": 2, "faults": 1, "events": [event]}, False)


def test_an_sxid_is_fatal_by_its_word_or_its_number_and_any_other_is_shown():
    texts = {10004: "NVSWITCH Temperature 110C", 10005: "Thermal slowdown Disengaged", 10007: "IO failure"}
    texts |= {12028: "Non-fatal, Link 3 egress", 20034: "Fatal, Link 63", 26008: "SOE Watchdog error", 99999: "New"}
    lines = (
        f"nvidia-nvswitch0: SXid (PCI:0000:05:00.0): {code}, {line}"
        for code, text in texts.items()
        for line in (text, "Severity 1 Engine instance 63 Sub-engine instance 00", "Data {0x10000000}")
    )
    events = log_parser().feed("\n".join(lines))
    assert [event.code for event in events] == list(texts)
    assert {event.code for event in events if event.severity == "sxid_fatal"} == {10004, 10007, 20034, 26008}


LOST = (
    "NVRM: nvCheckOkFailedNoLog: Check failed: GPU lost from the bus [NV_ERR_GPU_IS_LOST] (0x0000000F) returned from x"
)
NO_START = (
    "NVRM: GPU 0000:2a:00.0: RmInitAdapter failed! (0x62:0x40:2015)\nNVRM: GPU 0000:2a:00.0: rm_init_adapter failed"
)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([NO_START, NO_START, LOST, LOST], [("xid_driver", "0000:2a:00.0"), ("xid_hardware", "")]),
        (["NVRM: Xid (PCI:0000:18:00): 79, x", LOST], [("xid_hardware", "0000:18:00.0")]),
        (
            ["NVRM: GPU 0000:2a:00.0: GPU does not have the necessary power cables connected."],
            [("xid_hardware", "0000:2a:00.0")],
        ),
        (["NVRM: nvAssertOkFailedNoLog: Assertion failed: Call not supported [NV_ERR_NOT_SUPPORTED] (0x00000056)"], []),
    ],
)
def test_failures_with_no_xid(lines, expected):
    assert [(event.severity, event.bus_id) for event in log_parser().feed("\n".join(lines))] == expected


def test_each_listed_code_has_its_meaning_remedy_and_source():
    codes = (*XIDS.values(), *SXIDS.values(), *(code for _, code in XIDS_BY_TEXT.values()))
    assert all(code.meaning and code.remedy.action and code.source for code in codes)
