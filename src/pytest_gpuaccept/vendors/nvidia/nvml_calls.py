"""Ask NVML. Any call can hang, so this and the modules built on it are imported only inside a monitor's worker."""

from functools import cache
from typing import Any

import pynvml

from pytest_gpuaccept.core import Fault, hardware_fault, msg
from pytest_gpuaccept.runtime.torch_errors import RESEAT, no_device_access

_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")


@cache
def start() -> None:
    pynvml.nvmlInit()


@cache
def handle(index: int) -> Any:
    try:
        start()
        return pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        raise no_access() if error.value == pynvml.NVML_ERROR_NO_PERMISSION else _lost(error) from None


def ask(function: str, *args: Any) -> Any:
    """The answer, or None where the card or the driver has none. A lost card is a finding."""
    try:
        return getattr(pynvml, function, lambda *_: None)(*args)
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED):
            raise _lost(error) from None
        return None


def fields(card: Any, *names: str | tuple[str, int]) -> list[Any]:
    """Each is a field's name, or its name and its scope, such as a link's number."""
    wanted = [(name, 0) if isinstance(name, str) else name for name in names]
    ids = {key: (known, key[1]) for key in wanted if (known := getattr(pynvml, f"NVML_FI_DEV_{key[0]}", None))}
    answers = (ids and ask("nvmlDeviceGetFieldValues", card, list(ids.values()))) or []
    values = {
        key: getattr(answer.value, _VALUE_MEMBERS[answer.valueType])
        for key, answer in zip(ids, answers, strict=False)
        if answer.nvmlReturn == pynvml.NVML_SUCCESS
    }
    return [values.get(key) for key in wanted]


def text(value: bytes | str | None) -> str | None:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def no_access() -> Fault:
    return Fault(no_device_access(["/dev/nvidia*"]))


def _lost(error: Exception) -> Fault:
    return hardware_fault("lost", msg("the driver has lost the card (NVML: {error})", error=error), RESEAT)
