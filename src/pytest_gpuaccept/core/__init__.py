"""Units, subjects, findings, and the schemas of metric, group, profile and record.

The vocabulary that every layer uses is imported from here. The schemas are not, so that workers need no pydantic.
"""

from pytest_gpuaccept.core.errors import (
    BadInput,
    Fault,
    NotApplicable,
    Skip,
    Unavailable,
    cannot_write,
    hardware_fault,
    missing_evidence,
    nearest_hint,
)
from pytest_gpuaccept.core.findings import Cause, Finding, Problem
from pytest_gpuaccept.core.grouping import grouped
from pytest_gpuaccept.core.interconnect import LINK_TYPES, SWITCH, CardLink, Counter, Interconnect, LinkType, Port
from pytest_gpuaccept.core.messages import N_, NO_MESSAGE, Action, Message, Remedy, advise, join, msg, with_asides
from pytest_gpuaccept.core.registry import VendorSpec, registry
from pytest_gpuaccept.core.results import Rate, Result
from pytest_gpuaccept.core.subjects import ALL_GPUS, HOST, Subject
from pytest_gpuaccept.core.units import GIB, MIB, format_number, format_quantity, format_span, parse_quantity
from pytest_gpuaccept.names import (
    DTYPES,
    LANGUAGES,
    LEVELS,
    PLAIN_NAME,
    REPORT_DIR,
    SITE_GROUP,
    Dtype,
    Kind,
    Level,
    Verdict,
)
