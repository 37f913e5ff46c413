"""The fixed vocabulary. Every pytest run imports this, so it stays free of dependencies."""

from typing import Literal, get_args

Group = Literal[
    "inventory", "health", "host", "bandwidth", "memory", "compute", "p2p",
    "nvlink", "nccl", "scaling", "training", "rdma", "dcgm", "stress",
]  # fmt: skip
Level = Literal["quick", "standard", "burn-in"]
Dtype = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8"]
Kind = Literal["hardware", "evidence"]
ToolName = Literal[
    "hy-smi", "rocm-smi", "amd-smi", "nccl-tests", "hpcg", "mpirun", "perftest", "ibping", "ethtool", "dcgmi"
]
Verdict = Literal["REJECTED", "INCOMPLETE", "PARTIAL", "ACCEPTED"]

GROUPS: tuple[Group, ...] = get_args(Group)
LEVELS: tuple[Level, ...] = get_args(Level)
DTYPES: tuple[Dtype, ...] = get_args(Dtype)

BATCHED_DTYPES = ("fp64", "fp32")
ELEMENTWISE = ("int32", "int8", "int4_unpack")
PINNED_COPIES = ("h2d", "d2h", "bidirectional")
HOST_COPIES = (*PINNED_COPIES, *(f"{copy}_pageable" for copy in PINNED_COPIES))
DEVICE_COPIES = ("device", "device_read", "device_write", "device_triad")
STREAM_KERNELS = ("copy", "scale", "add", "triad")
MEMORY_PATTERNS = ("own_address", "moving_inversions", "walking_bits", "random", "retention")

LANGUAGES = ("en", "zh")
REPORT_DIR = "gpuaccept-reports"

SITE_GROUP = "site"
HOST = "host"
ALL_GPUS = "gpus"


def pair_of(subject: str) -> tuple[str, str] | None:
    """The source and target of a subject such as gpu0>gpu3."""
    source, _, target = subject.partition(">")
    return (source, target) if all(name[1:3] == "pu" and name[3:].isdigit() for name in (source, target)) else None
