"""A card's unique id, as ROCR_VISIBLE_DEVICES takes it."""

import re

from pytest_gpuaccept.core.device import TorchDevice


def normal_unique_id(text: str) -> str | None:
    """Tools add 0x, and drop leading zeros."""
    match = re.fullmatch(r"(?:0x|gpu-)?0*([1-9a-f][0-9a-f]{0,15})", text.strip().lower())
    return f"GPU-{match[1]:0>16}" if match else None


def unique_id_in_torch(device: TorchDevice) -> str | None:
    """On ROCm the UUID's bytes spell it."""
    try:
        return normal_unique_id(bytes.fromhex((device.uuid or "").replace("-", "")).decode())
    except ValueError:
        return None
