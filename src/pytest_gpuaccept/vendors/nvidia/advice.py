"""The commands that mend an NVIDIA card's settings."""

from collections.abc import Mapping
from typing import Any

from pytest_gpuaccept.core.findings import Problem
from pytest_gpuaccept.core.messages import Action, Remedy, advise, msg

_START_FABRIC_MANAGER = advise(
    Action.FIX_SETUP, "Run `systemctl start nvidia-fabricmanager`; its version must equal the driver's."
)
FABRIC_DOWN = Problem(
    "evidence", "fabric_manager", msg("the NVLink fabric is not up, so CUDA cannot start"), _START_FABRIC_MANAGER
)
_OPTIONS = {"mig_mode": "-mig 0", "compute_mode": "-c DEFAULT", "persistence": "-pm 1", "clock_setting": "-rac"}


def run_smi(index: int, options: str) -> Remedy:
    return advise(Action.FIX_SETUP, "Run `{command}`.", command=f"nvidia-smi -i {index} {options}")


def remedy_for(code: str, index: int, params: Mapping[str, Any]) -> Remedy | None:
    match code:
        case "power_cap":
            return run_smi(index, f"-pl {params['default']:.0f}")
        case "ecc_mode":
            return advise(Action.FIX_SETUP, "Run `{command}` and reboot.", command=f"nvidia-smi -i {index} -e 1")
        case "low_clock":
            query = f"nvidia-smi -i {index} -q -d PERFORMANCE"
            return advise(
                Action.INSPECT, "Look at `{command}`, and at the card's power supply and cooling.", command=query
            )
        case "xid":
            return advise(
                Action.INSPECT, "Look the Xid up in NVIDIA's catalogue, and keep the output of nvidia-bug-report.sh."
            )
        case "fabric":
            return _START_FABRIC_MANAGER
    return run_smi(index, _OPTIONS[code]) if code in _OPTIONS else None
