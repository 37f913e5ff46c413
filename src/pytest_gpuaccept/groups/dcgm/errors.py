"""Whose fault each of DCGM's errors is. The ids, categories and severities are those of DCGM 4.6's `dcgm_errors`."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_gpuaccept.core import Action, Remedy, advise, registry
from pytest_gpuaccept.core.remedies import CHECK_AIRFLOW, REPLACE_CARD, RESEAT_CARD, RESET_TO_REPAIR

# isolate: the hardware's, even beside a Pass. setup: DCGM's own trouble, or a setting. warning: it spoils no test.
Blame = Literal["isolate", "hardware", "setup", "warning"]


class Known(NamedTuple):
    blame: Blame
    remedy: Remedy
    # Words by which its message is known in a table, which prints no id.
    words: str = ""


# fmt: off
SEND_THE_OUTPUT = advise(Action.INSPECT, "Read evidence/dcgmi.txt, and send it to the vendor.")
FOLLOW_DCGM = advise(Action.FIX_SETUP, "Do as DCGM's message says, and run again.")

ERRORS = {
    3: Known("isolate", RESEAT_CARD, r"PCIe replays|Detected \d+ pcie_replay"),
    4: Known("isolate", REPLACE_CARD, r"double-bit ECC|uncorrectable ECC|Detected \d+ ecc_dbe"),
    6: Known("hardware", RESET_TO_REPAIR, r"pending retired page|Pending page retirements"),
    7: Known("isolate", REPLACE_CARD, r"retired pages"),
    9: Known("hardware", REPLACE_CARD, r"corrupt InfoROM"),
    10: Known("hardware", CHECK_AIRFLOW, r"due to thermal violation"),
    13: Known("isolate", RESEAT_CARD, r"NvLink errors|uncorrectable NVLink"),
    14: Known("hardware", RESEAT_CARD, r"NvLink (?:link )?\d+ is (?:currently )?down|NvLinks are up out of"),
    15: Known("isolate", SEND_THE_OUTPUT, r"\bfatal errors on NvSwitch"),
    18: Known("setup", FOLLOW_DCGM, r"could not be accessed directly"),
    19: Known("setup", FOLLOW_DCGM, r"Error calling NVML API"),
    20: Known("setup", FOLLOW_DCGM, r"number of devices NVML returns"),
    21: Known("setup", FOLLOW_DCGM, r"Bad parameter to function"),
    22: Known("setup", FOLLOW_DCGM, r"Cannot open library"),
    23: Known("setup", FOLLOW_DCGM, r"on the (?:deny|black)list"),
    24: Known("setup", FOLLOW_DCGM, r"Cannot get pointer to"),
    25: Known("warning", FOLLOW_DCGM, r"graphics contexts open"),
    26: Known("setup", FOLLOW_DCGM, r"connect to the host engine"),
    27: Known("setup", FOLLOW_DCGM, r"Could not query field"),
    28: Known("warning", FOLLOW_DCGM, r"performance-limiting environment variable"),
    29: Known("setup", FOLLOW_DCGM, r"Persistence mode for GPU"),
    30: Known("hardware", RESEAT_CARD, r"minimum required bandwidth"),
    32: Known("setup", FOLLOW_DCGM, r"Unable to get field information|Failed to get the memory copy"),
    37: Known("setup", FOLLOW_DCGM, r"not supported by this API"),
    41: Known("hardware", CHECK_AIRFLOW, r"hermal violations totaling"),
    42: Known("hardware", CHECK_AIRFLOW, r"maximum allowed temperature"),
    44: Known("setup", FOLLOW_DCGM, r"internal error"),
    45: Known("hardware", RESEAT_CARD, r"running at PCI link generation"),
    # DCGM files a narrow link under settings.
    46: Known("hardware", RESEAT_CARD, r"running at PCI link width"),
    47: Known("setup", FOLLOW_DCGM, r"aborted early"),
    48: Known("setup", FOLLOW_DCGM, r"test is skipped|was skipped|Skipping (?:test|plugin)|2 or more gpus"),
    49: Known("setup", FOLLOW_DCGM, r"Unable to generate / collect stat"),
    51: Known("setup", FOLLOW_DCGM, r"Error using CUDA API"),
    52: Known("isolate", REPLACE_CARD, r"faulty memory elements"),
    53: Known("setup", FOLLOW_DCGM, r"Unable to add field watches"),
    54: Known("setup", FOLLOW_DCGM, r"no longer bound to a CUDA context"),
    55: Known("setup", FOLLOW_DCGM, r"ECC is not enabled|ECC Memory is not turned on"),
    56: Known("setup", FOLLOW_DCGM, r"Couldn't allocate at least"),
    58: Known("isolate", REPLACE_CARD, r"memory mismatch"),
    59: Known("setup", FOLLOW_DCGM, r"corresponding CUDA device"),
    61: Known("setup", FOLLOW_DCGM, r"ECC memory for GPU \d+ is in a pending state"),
    63: Known("hardware", SEND_THE_OUTPUT, r"did not reach desired"),
    64: Known("setup", FOLLOW_DCGM, r"API call .{1,200} failed"),
    66: Known("setup", FOLLOW_DCGM, r"failed to create a CUDA context"),
    67: Known("setup", FOLLOW_DCGM, r"Error using DCGM API"),
    72: Known("setup", FOLLOW_DCGM, r"Enforced power limit on GPU"),
    73: Known("setup", FOLLOW_DCGM, r"bytes on the host"),
    77: Known("warning", FOLLOW_DCGM, r"Had to restore GPU state"),
    79: Known("isolate", REPLACE_CARD, r"miscompare failure"),
    80: Known("hardware", REPLACE_CARD, r"row remapping failed|rows were remapped|row remap limit"),
    81: Known("isolate", REPLACE_CARD, r"uncontained error"),
    82: Known("setup", FOLLOW_DCGM, r"No valid GPUs passed"),
    85: Known("hardware", RESET_TO_REPAIR, r"row remappings are pending"),
    86: Known("isolate", SEND_THE_OUTPUT, r"in a peer-to-peer test"),
    # The extended diagnostic could not finish, and it found a fault.
    **dict.fromkeys(range(89, 95), Known("setup", FOLLOW_DCGM)),
    95: Known("isolate", SEND_THE_OUTPUT),
    96: Known("warning", FOLLOW_DCGM, r"permissions to create a file"),
    98: Known("isolate", RESEAT_CARD, r"PCIe replay violation"),
    101: Known("setup", SEND_THE_OUTPUT, r"Detected XID \d"),
    109: Known("isolate", SEND_THE_OUTPUT, r"fatal NvSwitch SXID"),
    111: Known("isolate", REPLACE_CARD, r"NaN-value memory elements"),
    112: Known("setup", FOLLOW_DCGM, r"Fabric ?Manager|Fabric State is"),
    118: Known("isolate", REPLACE_CARD, r"SRAM Threshold Count exceeded"),
    120: Known("isolate", RESEAT_CARD, r"fallen off the bus"),
    122: Known("setup", FOLLOW_DCGM, r"\bIMEX\b"),
    123: Known("setup", FOLLOW_DCGM),
    131: Known("setup", FOLLOW_DCGM, r"had a contained error"),
}
# fmt: on
# These come under the ids of real faults: a slowdown of no length, and a test that began before the last had drained.
_MEASURED_NOTHING = re.compile(r"violations totaling 0\.0 seconds|memory copy utilization for the GPU")
_SOFTWARE_CATEGORIES, _ISOLATE, _CONFIG, _CUDA_CALL = (*range(3, 9), 16), 2, 5, 51


@dataclass(frozen=True)
class DcgmError:
    text: str
    id: int | None = None
    category: int | None = None
    severity: int | None = None

    def known(self) -> Known | None:
        """None where neither its numbers nor its words say whose fault it is."""
        by_words = [one for one in ERRORS.values() if one.words and re.search(one.words, self.text, re.IGNORECASE)]
        xids = map(int, re.findall(r"Detected XID (\d{1,4})\b", self.text))
        if any(vendor.blames_hardware(xid) for xid in xids for vendor in registry().vendors.values()):
            return Known("isolate", SEND_THE_OUTPUT)
        # A failed CUDA call may quote the fault that made it fail.
        if self.id in (None, _CUDA_CALL) and (isolate := [one for one in by_words if one.blame == "isolate"]):
            return isolate[0]
        if _MEASURED_NOTHING.search(self.text):
            return Known("setup", FOLLOW_DCGM)
        if self.id in ERRORS:
            return ERRORS[self.id]
        if self.category in _SOFTWARE_CATEGORIES or self.severity == _CONFIG:
            return Known("setup", FOLLOW_DCGM)
        if self.category:
            return Known("isolate" if self.severity == _ISOLATE else "hardware", SEND_THE_OUTPUT)
        return min(by_words, key=lambda one: ("hardware", "setup", "warning").index(one.blame), default=None)
