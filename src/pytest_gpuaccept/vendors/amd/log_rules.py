"""What a line that amdgpu, or Hygon's hycu or hydcu, wrote to the kernel log means."""

import re
from typing import Literal

DRIVERS = re.compile(r"amdgpu|hycu|hydcu|\bXID:\s*\d|\b[HD]CU reset")

Class = Literal["xid_hardware", "xid_driver", "xid_application", "xid_notice"]
_XIDS: dict[int, tuple[Class, str]] = {81: ("xid_application", "page fault"), 76: ("xid_driver", "queue timeout")}
# The driver also reports counts of zero.
_SOME = r"\b0*[1-9]\d* (?:new )?"
_IN_BLOCK = r" hardware errors detected in (?:total in )?(\w+)"
_MEANINGS: tuple[tuple[str, Class, str], ...] = (
    (rf"{_SOME}uncorrectable{_IN_BLOCK}", "xid_hardware", "uncorrectable error in {}"),
    (r"uncorrectable hardware error ?\(", "xid_hardware", "uncorrectable error"),
    (r"RAS records:\d+ exceed threshold", "xid_hardware", "too many bad pages in umc"),
    (r"over temperature range|Critical Temperature Fault", "xid_hardware", "critical temperature"),
    (r"device lost from bus", "xid_hardware", "fallen off the bus"),
    (r"(?:[GHD][PC]U|ASIC) reset(?:\(\d+\))? failed", "xid_hardware", "reset failed"),
    (r"Fatal error during [GHD][PC]U init", "xid_driver", "initialisation failed"),
    (
        r"[GHD][PC]U reset(?! ?(?:\(\d+\) )?(?:succe|end))(?: begin|\W*$)|: [HD]CU reset(?!.*(?:succe|end))",
        "xid_driver",
        "reset",
    ),
    (r"ring \S+ timeout|qcm fence wait loop timeout", "xid_driver", "queue timeout"),
    (r"page fault \(|VM fault \(", "xid_application", "page fault"),
    (rf"{_SOME}correctable{_IN_BLOCK}", "xid_notice", "corrected error in {}"),
    (rf"{_SOME}deferred{_IN_BLOCK}", "xid_notice", "deferred error in {}"),
    (r"thermal throttling detected", "xid_notice", "thermal slowdown"),
)


def classify_line(line: str) -> tuple[int | None, Class, str] | None:
    """Hygon's XID number if there is one, the class and the meaning. Its numbers are not NVIDIA's."""
    if not DRIVERS.search(line):
        return None
    if xid := re.search(r"\bXID:\s*(\d{1,4})\b", line):
        return int(xid[1]), *_XIDS.get(int(xid[1]), ("xid_notice", ""))
    for pattern, kind, meaning in _MEANINGS:
        if match := re.search(pattern, line):
            return None, kind, meaning.format(*match.groups())
    return None
