"""Every planted fault, and what must come of it. docs/reference/faults.md prints this table."""

import struct
from collections.abc import Callable
from dataclasses import dataclass

from standins.server import BUSES, bus_id, root_port, uuid

BAD = 3
HEALTH = ("-m", "health")
INVENTORY = ("-k", "test_gpu_count or test_card")
# Three of the eight cards, since each costs an import of torch; the healthy run loads all eight.
SOME = "--hw-gpus=2,3,4"
GEMM = (SOME, "-k", "test_gemm and bf16 and not spread")
GEMM_AND_SPREAD = (SOME, "-k", "test_gemm and bf16")
TWO_GEMMS = (SOME, "-k", "test_gemm and (bf16 or fp32) and not spread and not batched")
FP32 = (SOME, "-k", "test_gemm and fp32 and not spread and not batched")
COPIES = (SOME, "-k", "test_host_copy and not together and not pageable and not bidirectional")
MEMORY = (SOME, "-k", "own_address")
SCREEN = (SOME, "-k", "test_multiprocessors")
SOFTMAX = (SOME, "-k", "test_replay and softmax")
SOFTMAX_ON_TWO = ("--hw-gpus=2,3", *SOFTMAX[1:])
SOLO_TRAINING = (SOME, "-k", "test_replay and training")
STRESS = (SOME, "-m", "stress")
SOFTWARE = (SOME, "-k", "test_software")
NVLINK = ("-m", "nvlink")
PEER_COPIES = (SOME, "-k", "test_peer_copy")
ALL_REDUCE = (SOME, "-k", "all_reduce")
SCALING = (SOME, "-m", "scaling")
TRAINING = (SOME, "-m", "training")
PORTS = ("-k", "test_port")
WRITES = ("-k", "test_port or (test_loopback and write_bw and not gpu_)")
DCGM = (SOME, "-m", "dcgm", "--hw-level=standard")
ON_ALL_THREE = "gpu2 gpu3 gpu4"


@dataclass(frozen=True)
class Planted:
    name: str
    plant: Callable
    options: tuple
    # The cases that fail, and no others; {} stands for each subject.
    fails: str
    verdict: str
    cause: str
    says: str
    subjects: str = "gpu3"

    @property
    def failing_cases(self):
        return {case.format(subject) for case in self.fails.split() for subject in self.subjects.split()}


def card(**planted):
    return lambda server: server.card(BAD).update(planted)


def every_card(**planted):
    return lambda server: [one.update(planted) for one in server.spec["cards"]]


def host(**planted):
    return lambda server: server.spec.update(planted)


def answer(call, value):
    return lambda server: server.answer(BAD, call, value)


def refuse(call, error):
    return lambda server: server.card(BAD)["calls"].update({f"nvmlDevice{call}": {"error": f"NVMLError_{error}"}})


def later(call, value):
    return card(once_loaded={"calls": {f"nvmlDevice{call}": {"value": value}}})


def port(**files):
    return lambda server: server.set_port(1, **files)


def programs(**quirks):
    return lambda server: server.spec["programs"].update(quirks)


def file(name, text):
    return lambda server: server.write(name, text)


def logged(*lines):
    return lambda server: server.log(*lines)


def both(*plants):
    return lambda server: [plant(server) for plant in plants]


def xid(code, index=BAD):
    return f"NVRM: Xid (PCI:{bus_id(index)[:-2]}): {code}, pid='<unknown>', name=<unknown>, details"


def apei(severity, *section):
    lines = (f"event severity: {severity}", f" Error 0, type: {severity}", *(f"  {line}" for line in section))
    return [f"{{1}}[Hardware Error]: {line}" for line in lines]


def storage_ports(server):
    for index in (8, 9):
        server.add_port(index, beside_card=False)


def roce(server):
    for index in (0, 1):
        server.set_port(index, link_layer="Ethernet")


def acs_above(index):
    """The switch's port above that card redirects requests and completions."""
    bridge, config = f"0000:{BUSES[index] - 1:02x}:00.0", bytes(256) + struct.pack("<4H", 0x0D, 1, 0x1F, 0x1D)
    return lambda server: (server.root / "sys/bus/pci/devices" / bridge / "config").write_bytes(config)


def identity(card_uuid):
    return f"NVRM: GPU at PCI:{bus_id(BAD)[:-2]}: {card_uuid}"


def busy_host(server):
    server.keep_busy(cores=14)


def close_log(server):
    (server.root / "dev/kmsg").unlink()


def fall_off_the_bus(server):
    server.remove_card(BAD, from_bus=False)
    (server.root / "sys/bus/pci/devices" / bus_id(BAD) / "config").write_bytes(b"\xff" * 64)


def small_memlock(server):
    server.write("proc/self/limits", "Max locked memory         65536                65536                bytes\n")


IDLE, ERRORS, SETTINGS, LOG, LINK = (
    f"test_{name}[{{}}]" for name in ("idle", "memory_errors", "settings", "kernel_log", "pcie_link")
)
BF16, BURN = "test_gemm[{}-bf16]", "test_stress[{}]"
HOST_COPIES, SMS = "test_host_copy[{}-h2d] test_host_copy[{}-d2h]", "test_multiprocessors[{}]"
LINKS, SUM = "test_links[{}]", "test_collective[all_reduce]"
PORT, WRITE, COUNTERS, PORT_1 = "test_port[{}]", "test_loopback[{}-write_bw]", "test_port_counters[{}]", "mlx5_1:1"
HOST_LOG, GPU_WRITE = "test_kernel_log_of_host", "test_loopback[{}-gpu_write_bw]"
GPU_WRITES = (
    "--hw-gpus=1",
    "-k",
    "test_loopback and mlx5_1 and gpu_write",
    "--hw-set=limits.rdma_loopback.gpu_write_bw.min=330",
)
UNANSWERED = " Failed status-transport retry counter exceeded (12): wr_id 0 syndrom 0x81\n scnt=128, ccnt=0"
SLOW_TO_ALL = {"peer_speeds": {"2": 0.5, "4": 0.5}}


def row(check):
    return " ".join(f"{check}[gpu{a}>gpu{b}]" for a, b in ("23", "32", "34", "43"))


SLOW = {"speed": 0.6}
THERMAL = {"sm_mhz": 830, "temp_c": 88, "reasons": "0x60"}
SHORT_DEADLINES = ("--hw-set=workload.deadline=4", "--hw-set=workload.sensor_deadline=4")

# fmt: off
FAULTS = [
    Planted("A card is missing", lambda server: server.remove_card(BAD), INVENTORY, "test_gpu_count", "REJECTED", "missing", "8 cards expected, 7 found", "host"),
    Planted("A card is of another model", answer("GetName()", "NVIDIA H800"), INVENTORY, "test_card[{}]", "REJECTED", "model", "'NVIDIA H800'"),
    Planted("A card has lost a memory stack", answer("GetMemoryInfo()", {"total": 64 * 2**30}), INVENTORY, "test_card[{}]", "REJECTED", "limit", "is 64 GiB"),
    Planted("NVML has lost a card", card(lost=True), INVENTORY, "test_card[{}]", "REJECTED", "lost", bus_id(BAD)),
    Planted("A card has fallen off the bus", fall_off_the_bus, INVENTORY, "test_card[{}]", "REJECTED", "lost", bus_id(BAD), "gpu7"),
    Planted("Hot at idle", card(idle={"temp_c": 82}), HEALTH, IDLE, "REJECTED", "warm", "idle.temp_edge is 82 °C"),
    Planted("Power brake at idle", card(idle={"reasons": "0x88"}), HEALTH, IDLE, "REJECTED", "power_brake", "power supplies"),
    Planted("Uncorrected ECC errors", answer("GetTotalEccErrors(1, 0)", 2), HEALTH, ERRORS, "REJECTED", "memory_fault", "ecc.uncorrected is 2"),
    Planted("A row remap is pending", answer("GetRemappedRows()", [1, 0, 1, 0]), HEALTH, ERRORS, "REJECTED", "memory_fault", "Reset the card"),
    Planted("A row remap has failed", answer("GetRemappedRows()", [0, 9, 0, 1]), HEALTH, ERRORS, "REJECTED", "memory_fault", "Replace the card"),
    Planted("SRAM errors have passed the threshold for a return", answer("GetSramEccErrorStatus()", 1), HEALTH, ERRORS, "REJECTED", "memory_fault", "Replace the card"),
    Planted("A channel repair is pending", answer("GetRepairStatus()", [1, 0]), HEALTH, ERRORS, "REJECTED", "memory_fault", "Reset the card"),
    Planted("Memory cannot be repaired", answer("GetUnrepairableMemoryFlag_v1()", 1), HEALTH, ERRORS, "REJECTED", "memory_fault", "ecc.unrepairable is 1"),
    Planted("The infoROM fails its validation", refuse("ValidateInforom()", "CorruptedInforom"), HEALTH, ERRORS, "REJECTED", "inforom", "inforom.corrupt is 1"),
    Planted("Another call finds the infoROM corrupt", refuse("GetTotalEccErrors(1, 1)", "CorruptedInforom"), HEALTH, ERRORS, "REJECTED", "inforom", "inforom.corrupt is 1"),
    Planted("A C2C link is down", both(answer("GetC2cModeInfoV()", {"isC2cEnabled": 1}), card(c2c_links=[1, 1, 0, 1, 1])), HEALTH, LINK, "REJECTED", "c2c", "c2c.links_down is 1"),
    Planted("The driver asks for a reset", card(fields={"NVML_FI_DEV_GET_GPU_RECOVERY_ACTION": 1}), HEALTH, ERRORS, "REJECTED", "recovery_action", "'reset'"),
    Planted("ECC is off", answer("GetEccMode()", [0, 0]), HEALTH, ERRORS, "INCOMPLETE", "ecc_mode", "nvidia-smi -i 3 -e 1"),
    Planted("MIG is on", answer("GetMigMode()", [1, 1]), HEALTH, SETTINGS, "INCOMPLETE", "mig_mode", "nvidia-smi -i 3 -mig 0"),
    Planted("Compute mode is prohibited", answer("GetComputeMode()", 2), HEALTH, SETTINGS, "INCOMPLETE", "compute_mode", "nvidia-smi -i 3 -c DEFAULT"),
    Planted("The power limit is lowered", answer("GetEnforcedPowerLimit()", 400_000), HEALTH, SETTINGS, "INCOMPLETE", "power_cap", "nvidia-smi -i 3 -pl 700"),
    Planted("The application clock is lowered", answer("GetApplicationsClock(1)", 1200), HEALTH, SETTINGS, "INCOMPLETE", "clock_setting", "nvidia-smi -i 3 -rac"),
    Planted("One card's firmware differs", answer("GetVbiosVersion()", "96.00.30.00.01"), HEALTH, "test_firmware", "REJECTED", "firmware", "gpu3 has 96.00.30.00.01"),
    Planted("The card's link is at x8", answer("GetCurrPcieLinkWidth()", 8), HEALTH, LINK, "REJECTED", "narrow_link", "gpu3's link is at x8. Reseat the card"),
    Planted("A root port stays at Gen3", lambda server: server.set_pci(root_port(BAD), "current_link_speed", "8.0 GT/s PCIe"), HEALTH, LINK, "REJECTED", "narrow_link", f"Gen3 at the bridge {root_port(BAD)}"),
    Planted("Xid 74 since boot", logged(identity(uuid(BAD)), xid(74)), HEALTH, LOG, "REJECTED", "xid", "Xid 74, NVLink error"),
    Planted("Xid 48 since boot", logged(xid(48)), HEALTH, LOG, "REJECTED", "memory_fault", "last on 20"),
    Planted("A GSP timeout since boot", logged(xid(119)), HEALTH, LOG, "INCOMPLETE", "xid", "Xid 119"),
    Planted("A fatal AER error above a card", logged(f"pcieport {root_port(BAD)}: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer"), HEALTH, LOG, "REJECTED", "link_errors", root_port(BAD)),
    Planted("A fatal NVSwitch error", logged("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 63 LTSSM Fault Up"), HEALTH, "test_kernel_log_of_host", "REJECTED", "switch", "0000:05:00.0", "host"),
    Planted("An NVSwitch's processor halts", logged("nvidia-nvswitch2: SXid (PCI:0000:07:00.0): 26006, SOE HALTED"), HEALTH, HOST_LOG, "REJECTED", "switch", "replace the baseboard", "host"),
    Planted("A card failed to initialise, with no Xid", logged(f"NVRM: GPU {bus_id(BAD)}: RmInitAdapter failed! (0x62:0x40:2015)"), HEALTH, LOG, "INCOMPLETE", "xid", "initialisation failed"),
    Planted("The firmware reports an uncorrected PCIe error", logged(*apei("recoverable", "section_type: PCIe error", f"device_id: {bus_id(BAD)}")), HEALTH, LOG, "REJECTED", "link_errors", bus_id(BAD)),
    Planted("A DIMM has an uncorrected error", logged("EDAC MC3: 1 UE memory read error on P1_DIMM_C1 (channel:2 slot:0)"), HEALTH, HOST_LOG, "REJECTED", "host_error", "P1_DIMM_C1", "host"),
    Planted("The last boot ended in a hardware error", logged("BERT: Error records from previous boot:", *apei("fatal", "section_type: memory error")), HEALTH, HOST_LOG, "INCOMPLETE", "host_error", "before this boot", "host"),
    Planted("The kernel log has wrapped, and the profile demands it", file("dev/kmsg", "6,52000,7200000000,-;eth0: link up\n"), (*HEALTH, "--hw-set=limits.kernel_log.xid_hardware.max=0"), "test_whole_run", "INCOMPLETE", "log_gap", "the log begins 7200 s after boot", "host"),
    Planted("A process holds an idle card", card(pids=[4242], idle={"power_instant_w": 390}), HEALTH, IDLE, "INCOMPLETE", "other_process", "pid 4242"),
    Planted("Fabric Manager is down", every_card(fabric_state=2), (SOME, *HEALTH), SETTINGS, "INCOMPLETE", "fabric_manager", "systemctl start nvidia-fabricmanager", ON_ALL_THREE),
    Planted("CUDA fails with error 802", host(cuda_error="Error 802: system not yet initialized"), GEMM, BF16, "INCOMPLETE", "fabric_manager", "nvidia-fabricmanager", ON_ALL_THREE),
    Planted("torch does not fit the driver", host(cuda_error="The NVIDIA driver on your system is too old"), SOFTWARE, "test_software[{}]", "INCOMPLETE", "torch_mismatch", "Install a torch build", ON_ALL_THREE),
    Planted("torch is a CPU build", host(cuda=None), GEMM, BF16, "INCOMPLETE", "torch_mismatch", "without GPU support", ON_ALL_THREE),
    Planted("No access to the device files", host(init={"error": "NVMLError_NoPermission"}), (SOME, *INVENTORY), "test_card[{}]", "INCOMPLETE", "device_access", "Join the group", ON_ALL_THREE),
    Planted("/dev/shm is 64 MiB", host(shm_bytes=2**26), HEALTH, "test_host_setup", "INCOMPLETE", "small_shm", "--shm-size", "host"),
    Planted("memlock is 64 KiB", small_memlock, HEALTH, "test_host_setup", "INCOMPLETE", "small_memlock", "ulimit -l", "host"),
    Planted("Slow copies over an x8 link", both(card(copy_speed=0.5), answer("GetCurrPcieLinkWidth()", 8)), COPIES, "test_host_copy[{}-h2d] test_host_copy[{}-d2h]", "REJECTED", "narrow_link", "gpu3's link is at x8, which explains these 2 failures. Reseat the card"),
    Planted("The same on a busy host", both(card(copy_speed=0.5), answer("GetCurrPcieLinkWidth()", 8), busy_host), COPIES, HOST_COPIES, "REJECTED", "narrow_link", "gpu3's link is at x8"),
    Planted("A link at half speed shows its full width, on a busy host", both(card(copy_speed=0.5, disturbed_tries=99), busy_host), COPIES, HOST_COPIES, "REJECTED", "slow_pcie", "gpu3's link never carries more than 0.5 GB/s"),
    Planted("A busy host slows the copies over a sound link", both(card(disturbed_tries=99), busy_host), COPIES, "test_host_copy[gpu3-h2d] test_host_copy[gpu3-d2h]", "INCOMPLETE", "busy_host", "cores busy; the fastest window gives 1 GB/s", "host"),
    Planted("A copy arrives changed", card(plant="flip_in_copy"), COPIES, "test_host_copy[{}-h2d] test_host_copy[{}-d2h]", "REJECTED", "link_errors", "bit 17 flipped"),
    Planted("PCIe replays pile up", later("GetPcieReplayCounter()", 5000), COPIES, "test_host_copy[{}-h2d]", "REJECTED", "link_errors", "growth.pcie_replays is 5000"),
    Planted("One bit flips in memory", card(plant="flip_in_memory"), MEMORY, "test_memory[{}-own_address]", "REJECTED", "memory_fault", "offset 0x28268: bit 17 flipped"),
    Planted("Little memory is free", card(free_share=0.5), MEMORY, "test_memory[{}-own_address]", "INCOMPLETE", "little_memory", "memory.share_of_total"),
    Planted("Wrong arithmetic", card(plant="wrong_element"), GEMM, BF16, "REJECTED", "wrong_arithmetic", "element [3, 4]"),
    Planted("Wrong arithmetic, with only the spread selected", card(plant="wrong_element"), (SOME, "-k", "spread and bf16"), "test_gemm_spread[bf16]", "REJECTED", "wrong", "element [3, 4]"),
    Planted("One bit flips in one product", card(plant="one_bit_in_a_product 300 bf16"), GEMM, BF16, "REJECTED", "wrong_arithmetic", "element [3, 4], bit 0 flipped; to repeat it: `pytest "),
    Planted("One multiprocessor errs now and then", card(plant="one_multiprocessor fp32"), SCREEN, SMS, "REJECTED", "wrong_multiprocessor", "gpu3's SM 77 gets fp32 multiply-adds wrong"),
    Planted("One multiprocessor is slow", card(slow_multiprocessor=9), SCREEN, SMS, "REJECTED", "slow_unit", "SM 9 takes"),
    Planted("Some multiprocessors get no work", card(multiprocessors=120), SCREEN, SMS, "INCOMPLETE", "not_reached", "integrity.reached is 120"),
    Planted("A kernel errs in one range of values", card(plant="one_range_now_and_then"), SOFTMAX, "test_replay[{}-softmax]", "REJECTED", "wrong_arithmetic", "fp32 near 2^6, seed 0, softmax"),
    Planted("One card of three is steadily off by a bit", card(plant="steady_error one_bit"), SOFTMAX, "test_replay_agreement[softmax]", "REJECTED", "wrong_arithmetic", "element [0, 0, 3]"),
    Planted("One card of two is steadily off by more than rounding", card(plant="steady_error large"), SOFTMAX_ON_TWO, "test_replay_agreement[softmax]", "REJECTED", "wrong_arithmetic", "the CPU makes it"),
    Planted("Two cards steadily differ by a bit", card(plant="steady_error one_bit"), SOFTMAX_ON_TWO, "test_replay_agreement[softmax]", "REJECTED", "disagreement", "gpu2, gpu3 disagree", "gpus"),
    Planted("One element of one backward pass is wrong", card(plant="one_element_of_a_backward_pass 5"), SOLO_TRAINING, "test_replay[{}-training]", "REJECTED", "wrong_arithmetic", "step 3, seed 0"),
    Planted("One card trains to other weights", card(plant="another_update"), SOLO_TRAINING, "test_replay_agreement[training]", "REJECTED", "wrong_arithmetic", "first in step 1"),
    Planted("fp32 runs as TF32", card(plant="fp32_as_tf32"), FP32, "test_gemm[{}-fp32]", "INCOMPLETE", "wrong_precision", "NVIDIA_TF32_OVERRIDE"),
    Planted("Slow under thermal slowdown", card(**SLOW, burn=THERMAL), GEMM_AND_SPREAD, f"{BF16} test_gemm_spread[bf16]", "REJECTED", "heat", "830 MHz under thermal slowdown at 88 °C"),
    Planted("Slow under a power cap", both(card(**SLOW, burn={"sm_mhz": 830}), answer("GetEnforcedPowerLimit()", 400_000)), GEMM, BF16, "INCOMPLETE", "power_cap", "power limit is set to 400 W"),
    Planted("Slow for no reason shown", card(**SLOW), GEMM, BF16, "REJECTED", "speed", "the other cards: 0.005"),
    Planted("A slow software path", every_card(**SLOW), GEMM, BF16, "INCOMPLETE", "slow_software", "cuBLAS", ON_ALL_THREE),
    Planted("A process arrives during a load", card(**SLOW, once_loaded={"pids": [4242]}), GEMM_AND_SPREAD, f"{BF16} test_gemm_spread[bf16]", "INCOMPLETE", "other_process", "pid 4242"),
    Planted("An ECC error during the second load", both(later("GetTotalEccErrors(1, 0)", 1), card(strikes_in="torch.bfloat16")), TWO_GEMMS, BF16, "REJECTED", "memory_fault", "growth.ecc_uncorrected is 1"),
    Planted("An Xid during the first load", card(once_loaded={"kmsg": xid(62)}), TWO_GEMMS, "test_gemm[{}-fp32]", "REJECTED", "xid", "Xid 62"),
    Planted("An Xid while the kernel log is closed", both(close_log, card(once_loaded={"xids": [95]})), GEMM, BF16, "REJECTED", "memory_fault", "Xid 95"),
    Planted("Xid 137 and 94 during a load, with no ECC error", card(once_loaded={"xids": [137, 94]}), GEMM, BF16, "INCOMPLETE", "xid", "Xid 94, contained memory error"),
    Planted("Slowdown is counted on a cool card", card(burn={"temp_c": 29, "temp_mem_c": 30}, idle={"temp_c": 25, "temp_mem_c": 26}, once_loaded={"fields": {"NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN": 3 * 10**9}}), GEMM, BF16, "INCOMPLETE", "cool_slowdown", "never passed 30 °C"),
    Planted("Slowdown that only the counter saw", card(once_loaded={"fields": {"NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN": 2 * 10**9}}), GEMM, BF16, "REJECTED", "heat", "growth.thermal_slowdown is 2 s"),
    Planted("A worker hangs", card(plant="hang"), (*TWO_GEMMS, *SHORT_DEADLINES), f"test_gemm[{{}}-fp32] {BF16}", "REJECTED", "hung", "hung during test_gemm[fp32]"),
    Planted("A worker is killed", card(plant="crash"), TWO_GEMMS, f"test_gemm[{{}}-fp32] {BF16}", "INCOMPLETE", "crash", "signal 9"),
    Planted("A worker runs out of memory once", card(plant="out_of_memory"), TWO_GEMMS, "test_gemm[{}-fp32]", "INCOMPLETE", "out_of_memory", "out of memory"),
    Planted("CUDA reports an ECC error", card(plant="ecc_error"), GEMM, BF16, "REJECTED", "memory", "uncorrectable ECC"),
    Planted("An NVLink is down", card(links_down=[5]), NVLINK, LINKS, "REJECTED", "link_down", "nvlink.active is 17, below the minimum of 18 (down: link 5)"),
    Planted("The driver shows no NVLink", card(links=0), NVLINK, LINKS, "REJECTED", "link_down", "the driver shows no link"),
    Planted("An NVLink is slow", card(link_speeds={"11": 13281}), NVLINK, LINKS, "REJECTED", "slow_link", "link 11 runs at 13.281 GB/s"),
    Planted("NVLink errors grow", card(link_errors=40, once_loaded={"link_errors": 5040}), ALL_REDUCE, SUM, "REJECTED", "card_link_errors", "growth.nvlink_error_rate is"),
    Planted("An NVLink replays once", card(once_loaded={"link_replays": 1}), ALL_REDUCE, SUM, "REJECTED", "card_link_errors", "growth.nvlink_replays is 1"),
    Planted("An NVLink goes down under load", card(collective_speed=0.5, once_loaded={"links_down": [2]}), ALL_REDUCE, SUM, "REJECTED", "link_down", "growth.nvlink_lost is 1"),
    Planted("One pair is slow", card(peer_speeds={"2": 0.5}), PEER_COPIES, "test_peer_copy[gpu2>gpu3] test_peer_copy[gpu3>gpu2]", "REJECTED", "pair_speed", "0.5 GB/s, where like pairs reach 1", "gpu2>gpu3"),
    Planted("A card is slow with every peer", card(**SLOW_TO_ALL), PEER_COPIES, row("test_peer_copy"), "REJECTED", "bad_row", "gpu3 is slow with 2 of its peers, which explains these 4 failures"),
    Planted("A card has no peer access", card(no_peer_access=True), (SOME, "-k", "peer_access or peer_copy"), row("test_peer_access"), "REJECTED", "bad_row", "gpu3 has no peer access with 2 of its peers"),
    Planted("A copy between two cards arrives changed", card(plant="flip_in_copy"), PEER_COPIES, "test_peer_copy[gpu3>gpu4] test_peer_copy[gpu4>gpu3]", "REJECTED", "pair_wrong", "bit 17 flipped", "gpu3>gpu4"),
    Planted("A collective gives a wrong result", card(plant="wrong_sum"), ALL_REDUCE, SUM, "REJECTED", "team_wrong", "the summed element 77"),
    Planted("A collective is slow", card(collective_speed=0.5), ALL_REDUCE, SUM, "REJECTED", "team_speed", "nccl.all_reduce.64KiB is 0.6667 GB/s", "gpus"),
    Planted("A collective is slow beside another process", card(collective_speed=0.5, once_loaded={"pids": [4242]}), ALL_REDUCE, SUM, "INCOMPLETE", "other_process", "pid 4242"),
    Planted("A halo arrives changed", card(plant="stale_halo"), SCALING, "test_scaling", "REJECTED", "team_wrong", "the residual is not the true one"),
    Planted("More cards do no more", every_card(collective_speed=0.01), SCALING, "test_scaling", "REJECTED", "team_speed", "scaling.efficiency", "gpus"),
    Planted("One rank straggles in training", card(**SLOW), TRAINING, "test_training", "REJECTED", "straggler", "gpu3 holds the other cards back"),
    Planted("A loss is NaN", card(plant="nan_loss"), TRAINING, "test_training", "REJECTED", "wrong_arithmetic", "first in step 5"),
    Planted("A gradient is NaN", card(plant="nan_gradient"), TRAINING, "test_training", "REJECTED", "wrong_arithmetic", "first in step 5"),
    Planted("One rank's weights drift", card(plant="flip_in_a_weight"), TRAINING, "test_training", "REJECTED", "team_wrong", "training.diverged is 1"),
    Planted("The loss does not fall", every_card(plant="nothing_is_learnt"), ("--hw-gpus=3", "-m", "training"), "test_training", "REJECTED", "team_wrong", "training.loss_fall", "gpus"),
    Planted("The processors are of another model", file("proc/cpuinfo", "model name : Intel(R) Xeon(R) Gold 6430"), ("-k", "test_processors"), "test_processors", "REJECTED", "cpu_model", "Gold 6430", "host"),
    Planted("A DIMM of 16 is missing", file("proc/meminfo", "MemTotal: 1981808000 kB"), ("-k", "test_processors"), "test_processors", "REJECTED", "host_parts", "host.memory is 1890 GiB", "host"),
    Planted("A NUMA node is slow", host(node_speeds={"1": 0.6}), ("-m", "host"), "test_numa_nodes", "REJECTED", "slow_node", "numa.triad_of_best is 60%", "numa1"),
    Planted("A NUMA node's memory is wrong", host(spoilt_node="0"), ("-k", "test_numa_nodes"), "test_numa_nodes", "REJECTED", "host_memory", "stream_wrong is", "numa0"),
    Planted("An RDMA port is down", port(state="1: DOWN", phys_state="2: Polling"), WRITES, f"{PORT} {WRITE}", "REJECTED", "port_down", "DOWN, Polling), which explains these 2 failures", PORT_1),
    Planted("The same, beside storage ports of the same model", both(port(state="1: DOWN", phys_state="2: Polling"), storage_ports), PORTS, PORT, "REJECTED", "port_down", "DOWN, Polling", PORT_1),
    Planted("The same, where the bus does not tell them apart", both(port(state="1: DOWN", phys_state="2: Polling"), storage_ports, file("proc/cpuinfo", "flags : hypervisor")), PORTS, "test_port_count", "INCOMPLETE", "ambiguous_fabric", "mlx5_1:1 is DOWN", "host"),
    Planted("An RDMA port is at half rate", port(rate="200 Gb/sec (2X NDR)"), PORTS, PORT, "REJECTED", "port_rate", "rdma.rate is 200 Gb/s, below the minimum of 400", PORT_1),
    Planted("No subnet manager runs", port(state="2: INIT"), PORTS, PORT, "INCOMPLETE", "subnet_manager", "Start a subnet manager", PORT_1),
    Planted("An adapter's PCIe link is at x8", lambda server: server.set_pci("0000:2b:00.0", "current_link_width", "8"), PORTS, PORT, "REJECTED", "port_pcie", "Gen5 x8 at 0000:2b:00.0", PORT_1),
    Planted("An RDMA link flaps", programs(mlx5_1={"counts": {"link_downed": 5}}), WRITES, COUNTERS, "REJECTED", "flapping_link", "link_downed +2", PORT_1),
    Planted("One adapter is slow", programs(mlx5_1={"ib_write_bw": 210}), WRITES, WRITE, "REJECTED", "slow_port", "rdma_loopback.write_bw_of_rate is 52.5%", PORT_1),
    Planted("An RDMA transfer fails after good rows", programs(mlx5_1={"error": " Completion with error at client"}), WRITES, WRITE, "REJECTED", "port_errors", "Completion with error", PORT_1),
    Planted("No RoCE message is ever answered", both(roce, programs(mlx5_1={"fails_at_once": UNANSWERED})), ("-k", "test_loopback and write_bw and not gpu_"), WRITE, "INCOMPLETE", "roce_setup", "GID index", PORT_1),
    Planted("No InfiniBand message is ever answered", programs(mlx5_1={"fails_at_once": UNANSWERED}), WRITES, WRITE, "REJECTED", "port_errors", "(12)", PORT_1),
    Planted("ibping gets no reply", programs(pongs=0), ("-k", "test_loopback and mlx5_1 and ping"), "test_loopback[{}-ping]", "INCOMPLETE", "no_result", "ibping got no answer", PORT_1),
    Planted("GPU memory cannot be registered", programs(no_peermem=True), GPU_WRITES, GPU_WRITE, "INCOMPLETE", "no_gpudirect", "nvidia-peermem", PORT_1),
    Planted("RDMA in GPU memory is slow behind ACS", both(programs(mlx5_1={"gpu_ib_write_bw": 90}), acs_above(1)), GPU_WRITES, GPU_WRITE.format(PORT_1), "INCOMPLETE", "gpudirect_path", "Turn PCIe ACS off", "host"),
    Planted("The same with ACS off", programs(mlx5_1={"gpu_ib_write_bw": 90}), GPU_WRITES, GPU_WRITE, "REJECTED", "slow_port", "gpu_write_bw is 90", PORT_1),
    Planted("DCGM fails a card", programs(dcgm={"targeted_power 13": ["Fail", "Max power of 224.1 did not reach the minimum"]}), DCGM, "test_dcgm[{}]", "REJECTED", "dcgm", "targeted_power: Max power of 224.1"),
    Planted("DCGM finds a wrong setting", programs(dcgm={"software 13": ["Fail", "Persistence mode for GPU 13 is disabled"]}), DCGM, "test_dcgm[{}]", "INCOMPLETE", "dcgm_setup", "Persistence mode"),
    Planted("DCGM has an internal error in a hardware test", programs(dcgm={"pcie 13": ["Fail", "oops", 44, 16, 4]}), DCGM, "test_dcgm[{}]", "INCOMPLETE", "dcgm_setup", "pcie: oops"),
    Planted("DCGM passes a card that it could not test", programs(dcgm={"memory 13": ["Pass", "no room", 56, 8, 4]}), DCGM, "test_dcgm[{}]", "INCOMPLETE", "dcgm_setup", "memory: no room"),
    Planted("DCGM finds unrepairable memory among its software checks", programs(dcgm={"software 13": ["Fail", "Found 1", 52, 10, 2]}), DCGM, "test_dcgm[{}]", "REJECTED", "dcgm", "Replace the card"),
    Planted("DCGM skips every hardware test", programs(skips=True), DCGM, "test_dcgm[{}]", "INCOMPLETE", "dcgm_skipped", "DCGM did not run memory, pcie, targeted_stress, targeted_power", ON_ALL_THREE),
    Planted("DCGM's host engine is down", programs(no_engine=True), DCGM, "test_dcgm[{}]", "INCOMPLETE", "unsupported", "systemctl start nvidia-dcgm", ON_ALL_THREE),
    Planted("A card is lost under load", card(once_loaded={"lost": True}), STRESS, BURN, "REJECTED", "lost", "GPU is lost"),
    Planted("The sampler stalls", card(once_loaded={"nvml_hangs": True}), (*GEMM, *SHORT_DEADLINES), BF16, "INCOMPLETE", "sampler_stalled", "sensors stopped answering"),
    Planted("One bit flips in one product of a burn", card(plant="flip_in_one_product"), STRESS, BURN, "REJECTED", "wrong_arithmetic", "bit 0 flipped"),
    Planted("One bit flips in one copy of a burn", card(plant="one_bit_in_a_copy 40"), STRESS, BURN, "REJECTED", "memory_fault", "offset 0x268: bit 0 flipped"),
    Planted("A card agrees only with itself", card(plant="flip_in_every_product"), STRESS, "test_stress_balance", "REJECTED", "wrong_arithmetic", "stress.disagreement is 1"),
    Planted("Memory runs hot in the burn", card(burn={"temp_mem_c": 97}), STRESS, BURN, "REJECTED", "heat", "stress.temp_mem is 97 °C"),
    Planted("A card passes the abort temperature", card(burn={"temp_c": 93}), (*STRESS, "-k", "not balance"), BURN, "REJECTED", "heat", "its load was stopped"),
    Planted("Throughput droops in the burn", card(speed=3, fading=0.5), STRESS, BURN, "REJECTED", "speed", "stress.droop"),
    Planted("The burn draws too little power", every_card(burn={"power_instant_w": 380}), STRESS, BURN, "INCOMPLETE", "speed", "not fully loaded", ON_ALL_THREE),
]
# fmt: on
