"""Every metric that the shipped checks measure."""

from collections.abc import Iterator
from functools import partial

from pytest_gpuaccept.model import catalogue_server as server
from pytest_gpuaccept.model import catalogue_together as together
from pytest_gpuaccept.model import names
from pytest_gpuaccept.model.metric import EVERY_LOAD, Metric

SENSORS = {"edge": "GPU (edge)", "junction": "junction", "mem": "memory"}
THROTTLE_REASONS = {
    "sw_power_cap": "",
    "hw_slowdown": "slowdown",
    "sw_thermal": "heat",
    "hw_thermal": "heat",
    "power_brake": "brake",
}

_SLOW = "Look at clocks, power policy, MIG or MPS, other processes, and the torch and CUDA versions."
_SLOW_MEMORY = "Look at the memory clock, the memory temperature and ECC errors."
_WRONG = "The card returned a wrong result. Replace it."
_PER_CLOCK = "Sustained work in one clock cycle of one multiprocessor"
_LINK = "Look at the PCIe link, the slot, the NUMA node and the IOMMU."
_COOLING = "Look at airflow, fans and inlet temperature."
_THROTTLED = "Look at cooling and the power supply."
_MEMORY = "Reset the card and test again; replace it if the count returns or grows."
_XID = "Read the lines in evidence/kernel-events.log, and send them to the vendor."


# fmt: off
def _inventory() -> Iterator[Metric]:
    metric = partial(Metric, group="inventory", headline=True)
    yield metric("inventory.gpu_count", "", "GPUs found; limited by `expect.gpu_count`",
                 check="test_gpu_count", symptom="missing", advice="Look at the seating, the power cables and the driver.")
    yield metric("inventory.memory", "GiB", "Device memory; limited by `expect.memory`",
                 check="test_card", advice="Compare the card with the order.")


def _health() -> Iterator[Metric]:
    metric = partial(Metric, group="health", better="lower")
    idle = partial(metric, check="test_idle", headline=True)
    yield idle("idle.power", "W", "Power before any load", symptom="busy", advice="Look for other users of the card.")
    for sensor, label in SENSORS.items():
        yield idle(f"idle.temp_{sensor}", "°C", f"The {label} temperature before any load", symptom="warm", advice=_COOLING)
    for reason, symptom in THROTTLE_REASONS.items():
        # A single look can catch hw_slowdown flickering, so here it only warns.
        yield idle(f"idle_throttle.{reason}", "", f"1 if the {reason} clock event was set before any load", symptom=symptom, headline=False,
                   built_in="warn-zero" if symptom == "slowdown" else "zero" if symptom else None, advice=_THROTTLED)
    yield idle("idle.other_processes", "", "Other processes on the card before any load", kind="evidence",
               symptom="other_process", built_in="zero", headline=False)

    errors = partial(metric, check="test_memory_errors", symptom="memory", advice=_MEMORY)
    yield errors("ecc.uncorrected", "", "Uncorrected ECC errors since the driver loaded", built_in="zero")
    yield errors("ecc.corrected", "", "Corrected ECC errors since the driver loaded")
    yield errors("ecc.uncorrected_lifetime", "", "Uncorrected ECC errors in the card's life", headline=True)
    yield errors("ecc.corrected_lifetime", "", "Corrected ECC errors in the card's life", headline=True)
    yield errors("remap.corrected", "", "Rows remapped after corrected errors")
    yield errors("remap.uncorrected", "", "Rows remapped after uncorrected errors", built_in="warn-zero")
    yield errors("remap.pending", "", "1 if a row waits for a reset to be remapped", built_in="zero")
    yield errors("remap.failed", "", "1 if a row could not be remapped", built_in="zero")
    yield errors("retired.pages", "", "Memory pages retired, on cards that do not remap rows", built_in="warn-zero")
    yield errors("retired.pending", "", "1 if a page waits for a reset to be retired", built_in="zero")

    setting = partial(metric, check="test_settings", better="higher", built_in="reference")
    yield setting("setting.power_limit", "W", "The power limit, against the card's default", symptom="power_limit")
    yield setting("setting.application_clock", "MHz", "The application clock, against the card's default", symptom="clock_setting")

    link = partial(metric, check="test_pcie_link", better="higher", symptom="link", built_in="reference")
    yield link("pcie.width", "", "Lanes of the narrowest link from the card to the root, against the card's own maximum")
    yield link("pcie.generation", "", "Generation of the slowest link from the card to the root, against the card's own maximum")
    yield link("pcie.replays", "", "PCIe replays since the last reset", better="lower", symptom="link_errors", built_in=None, headline=True)

    for prefix, check, when in (("kernel_log", "test_kernel_log", "since boot"), ("growth", EVERY_LOAD, "during the load")):
        event = partial(metric, check=check, group="health" if prefix == "kernel_log" else "", advice=_XID, symptom="xid")
        old = prefix == "kernel_log"
        yield event(f"{prefix}.xid_hardware", "", f"Xids, and amdgpu or hycu messages, that point to the hardware, {when}", built_in="zero")
        yield event(f"{prefix}.xid_driver", "", f"Those that point to the driver or firmware, and call for a reset, {when}", built_in="zero", kind="evidence")
        yield event(f"{prefix}.xid_application", "", f"Those that a program usually causes, {when}", built_in=None if old else "zero", kind="evidence")
        yield event(f"{prefix}.xid_notice", "", f"The others, and SXids that are not fatal, {when}", built_in="warn-zero")
        yield event(f"{prefix}.sxid_fatal", "", f"Fatal NVSwitch errors {when}", built_in="zero", symptom="switch", check="test_kernel_log_of_host" if old else "")
        aer = partial(event, symptom="link_errors", advice=_LINK)
        yield aer(f"{prefix}.aer_uncorrected", "", f"Uncorrected PCIe errors {when}", built_in="zero")
        yield aer(f"{prefix}.aer_corrected", "", f"Corrected PCIe errors {when}", built_in="warn-zero")

    yield metric("firmware.versions", "", "Different VBIOS versions among cards of one model", check="test_firmware",
                 symptom="firmware", advice="Have the vendor flash all cards to one version.")
    setup = partial(metric, check="test_host_setup", kind="evidence", better="higher")
    yield setup("setup.shm", "GiB", "Size of /dev/shm, where there are several GPUs", symptom="small_shm",
                advice="Enlarge it: `docker run --shm-size=16g`, or `mount -o remount,size=16G /dev/shm`.")
    yield setup("setup.memlock", "GiB", "Memory that a process may lock, where there is an RDMA adapter", symptom="small_memlock",
                advice="Raise it: `ulimit -l unlimited`, or `docker run --ulimit memlock=-1`.")


def _bandwidth() -> Iterator[Metric]:
    metric = partial(Metric, group="bandwidth", better="higher")
    meanings = {
        "h2d": "Host to device", "d2h": "Device to host", "bidirectional": "Both ways at once, summed",
        "device": "On-card copy, bytes read plus written", "device_read": "On-card read",
        "device_write": "On-card write", "device_triad": "On-card a = b + s·c, bytes read plus written",
    }
    for copy in names.HOST_COPIES:
        meaning = meanings[copy.removesuffix("_pageable")] + (", pageable" if copy.endswith("pageable") else ", pinned")
        alone = partial(metric, check="test_host_copy", variant=copy, symptom="link_speed", advice=_LINK)
        yield alone(f"bandwidth.{copy}", "GB/s", f"{meaning}, one card at a time", headline=True, margin=0.15 if copy in names.PINNED_COPIES else None)
        yield alone(f"bandwidth_of_link.{copy}", "%", "One card's copy rate over its link's raw rate (doubled for both ways)", headline=copy in names.PINNED_COPIES)
        yield alone(f"bandwidth_wrong.{copy}", "", "64-bit words that arrived changed", better="lower", symptom="wrong_copy", built_in="always-zero")
    for copy in names.PINNED_COPIES:
        together = partial(metric, check="test_host_copy_together", variant=copy, symptom="link_speed", advice=_LINK)
        yield together(f"bandwidth_together.{copy}", "GB/s", f"{meanings[copy]}, pinned, while all cards copy", headline=True, margin=0.2)
        yield together(f"bandwidth_together_of_link.{copy}", "%", "Copy rate over the link's raw rate, while all cards copy")
    for copy in names.DEVICE_COPIES:
        on_card = partial(metric, check="test_device_bandwidth", variant=copy)
        yield on_card(f"bandwidth.{copy}", "GB/s", meanings[copy], symptom="speed", headline=True, advice=_SLOW_MEMORY, margin=0.07)
        yield on_card(f"bandwidth_of_bus.{copy}", "%", "On-card rate over the memory bus's width times twice its clock", symptom="speed", advice=_SLOW_MEMORY)
        yield on_card(f"bandwidth_wrong.{copy}", "", "Wrong words in the result", better="lower", symptom="memory", built_in="always-zero", advice=_WRONG)


def _memory() -> Iterator[Metric]:
    metric = partial(Metric, group="memory", check="test_memory", better="higher")
    for pattern in names.MEMORY_PATTERNS:
        yield metric(f"memory_wrong.{pattern}", "", "64-bit words read back changed", variant=pattern, better="lower",
                     symptom="memory", built_in="always-zero", advice=_WRONG, headline=True)
        yield metric(f"memory_rate.{pattern}", "GB/s", "Bytes written and checked each second, pauses aside", variant=pattern, symptom="speed")
    coverage = partial(metric, kind="evidence", symptom="little_memory", built_in="reference", advice="Free the card's memory and run again.")
    yield coverage("memory.share_of_free", "%", "Share of the free device memory tested; at least 95%")
    yield coverage("memory.share_of_total", "%", "Share of all device memory tested; at least 80%")


def _compute() -> Iterator[Metric]:
    metric = partial(Metric, group="compute", better="higher", advice=_SLOW)
    wrong = partial(metric, better="lower", symptom="wrong", built_in="always-zero", advice=_WRONG)
    for dtype in names.DTYPES:
        unit, op = ("TOPS", "OP") if dtype == "int8" else ("TFLOPS", "FLOP")
        gemm = partial(metric, check="test_gemm", variant=dtype, symptom="speed")
        yield gemm(f"gemm.{dtype}", unit, "Sustained matrix multiplication on random data", headline=True, margin=0.1, by_method=dtype == "int8")
        yield gemm(f"gemm_burst.{dtype}", unit, "The median of five 5 ms windows after a rest", headline=True)
        yield gemm(f"gemm_per_watt.{dtype}", f"G{op}/J", "Sustained work over mean power")
        yield gemm(f"gemm_per_clock.{dtype}", f"{op}/cycle", _PER_CLOCK, symptom="per_clock")
        yield wrong(f"gemm_wrong.{dtype}", "", "Elements that differ from the exact answer or the reference", check="test_gemm", variant=dtype)
        yield metric(f"gemm_spread.{dtype}", "%", "(fastest - slowest) / mean, among cards of one model", check="test_gemm_spread",
                     variant=dtype, better="lower", symptom="speed", headline=True)
    for name in names.BATCHED_DTYPES:
        yield metric(f"gemm_batched.{name}", "TFLOPS", "Sustained batched matrix multiplication", check="test_gemm_batched",
                     variant=name, symptom="speed", headline=True, margin=0.1)
        yield metric(f"gemm_batched_per_clock.{name}", "FLOP/cycle", _PER_CLOCK, check="test_gemm_batched", variant=name, symptom="per_clock")
        yield wrong(f"gemm_batched_wrong.{name}", "", "Elements that differ from the exact answer or the reference", check="test_gemm_batched", variant=name)
    for name in names.ELEMENTWISE:
        work = "Two nibbles and an add: 3 operations a byte" if name == "int4_unpack" else "Xor and add: 2 operations an element"
        yield metric(f"elementwise.{name}", "GOPS", work, check="test_elementwise", variant=name, symptom="speed", headline=True, margin=0.1)
        yield wrong(f"elementwise_wrong.{name}", "", "Elements that differ from the CPU's answer", check="test_elementwise", variant=name)
    launch = partial(metric, check="test_launch_latency", better="lower", symptom="busy", advice="Look at the CPU governor, NUMA binding and host load.")
    yield launch("launch.latency", "us", "Median time to launch a tiny kernel and see it finish", headline=True)
    yield launch("launch.interval", "us", "Time for each launch when many are queued")
    yield wrong("launch.wrong", "", "Launches that had no effect", check="test_launch_latency")


def _stress() -> Iterator[Metric]:
    metric = partial(Metric, group="stress", check="test_stress", better="lower", advice=_COOLING, headline=True)
    yield metric("stress.wrong", "", "64-bit words of any product that differ from the confirmed reference", symptom="wrong", built_in="always-zero", advice=_WRONG)
    yield metric("stress.products", "", "Products made and checked", better="higher", headline=False)
    yield metric("stress.throughput", "TFLOPS", "Steady throughput, checking included", better="higher", symptom="speed", advice=_SLOW, margin=0.1)
    yield metric("stress.jitter", "%", "Standard deviation of each second's throughput, over the mean", symptom="speed")
    yield metric("stress.droop", "%", "Throughput lost from the first third of the steady part to the last", symptom="speed")
    yield metric("stress.power_mean", "W", "Steady mean power: was the card really loaded?", better="higher", kind="evidence", symptom="speed",
                 advice="The card was not fully loaded. Look at the stress dtype and shape, and at host load.", margin=0.15)
    yield metric("stress.power_of_limit", "%", "Steady mean power over the card's power limit", better="higher", kind="evidence", symptom="speed", advice=_SLOW)
    yield metric("stress.clock_lowest", "MHz", "The lowest steady core clock", better="higher", symptom="speed", margin=0.2)
    for sensor, label in SENSORS.items():
        yield metric(f"stress.temp_{sensor}", "°C", f"The highest {label} temperature, against the card's own threshold", symptom="heat", built_in="reference")
    note = partial(metric, headline=False)
    yield note("stress.per_clock", "FLOP/cycle", _PER_CLOCK, better="higher", symptom="per_clock", advice=_SLOW)
    yield note("stress.idle_power", "W", "Mean power just before the load")
    yield note("stress.idle_temp", "°C", "Mean GPU temperature just before the load")
    yield note("stress.ramp_time", "s", "Time for power to make 90% of its rise")
    yield note("stress.overshoot", "%", "The highest power before the steady part, over the steady mean")
    yield note("stress.ripple", "W", "Standard deviation of steady power")
    yield note("stress.pulse_swing", "W", "Highest less lowest power in the pulsed phase", better=None)
    yield note("stress.fall_time", "s", "Time for power to make 90% of its fall")
    yield note("stress.cooling", "°C", "Fall of the GPU temperature by the end of the cool-down", better="higher")
    balance = partial(metric, check="test_stress_balance")
    yield balance("stress.disagreement", "", "Cards whose product differs from that of most like cards", symptom="wrong", built_in="always-zero", advice=_WRONG)
    yield balance("stress.temp_spread", "°C", "Hottest less coolest steady mean, among like cards", symptom="warm")
    yield balance("stress.power_spread", "W", "Highest less lowest steady mean power, among like cards", symptom="speed",
                  advice="Look at the power limit and the cooling of the card named.")


def _every_load() -> Iterator[Metric]:
    metric = partial(Metric, check=EVERY_LOAD, better="lower")
    readings = {
        "power": ("W", "power"), "clock": ("MHz", "core clock"), "mem_clock": ("MHz", "memory clock"),
        "busy": ("%", "GPU utilisation"), "mem_busy": ("%", "memory utilisation"),
        **{f"temp_{sensor}": ("°C", f"{label} temperature") for sensor, label in SENSORS.items()},
    }
    for reading, (unit, label) in readings.items():
        hot = unit == "°C"
        sensor = partial(metric, symptom="heat" if hot else "speed", better="lower" if hot else None, advice=_COOLING)
        yield sensor(f"load.{reading}_mean", unit, f"Mean {label} during the load")
        yield sensor(f"load.{reading}_peak", unit, f"Highest {label} during the load")
    yield metric("load.total_power_mean", "W", "Mean power of all cards under one load", check="")
    yield metric("load.total_power_peak", "W", "Highest summed power of all cards under one load", check="")
    yield metric("load.power_limit", "W", "The power limit in force", better="higher", symptom="power_limit")
    yield metric("load.application_clock", "MHz", "The application clock in force", better="higher", symptom="clock_setting")
    yield metric("load.other_processes", "", "Other processes on the card", kind="evidence", symptom="other_process", built_in="zero")
    for reason, symptom in THROTTLE_REASONS.items():
        yield metric(f"throttle.{reason}", "%", f"Share of samples with the {reason} clock event; a lone sample is not counted",
                     symptom=symptom, built_in="zero" if symptom else None, advice=_THROTTLED)
    yield metric("growth.ecc_uncorrected", "", "New uncorrected ECC errors", symptom="memory", built_in="always-zero", advice=_MEMORY)
    yield metric("growth.ecc_corrected", "", "New corrected ECC errors", symptom="memory", built_in="warn-zero", advice=_MEMORY)
    yield metric("growth.pcie_replays", "", "New PCIe replays", symptom="link_errors", advice=_LINK)
    yield metric("growth.thermal_slowdown", "s", "Time that the driver counted in thermal slowdown", symptom="heat", advice=_COOLING)
    yield metric("growth.power_brake", "s", "Time that the driver counted under the power brake", symptom="brake")
# fmt: on


METRICS: dict[str, Metric] = {
    metric.name: metric
    for part in (
        _inventory,
        _health,
        server.host,
        _bandwidth,
        _memory,
        _compute,
        together.p2p,
        together.nvlink,
        together.nccl,
        together.scaling,
        together.training,
        server.rdma,
        server.dcgm,
        _stress,
        _every_load,
    )
    for metric in part()
}
