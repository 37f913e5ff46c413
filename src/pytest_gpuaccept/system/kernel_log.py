"""Find the host's and the vendors' events in kernel log text: /dev/kmsg, dmesg, syslog or the journal."""

import re
from collections.abc import Iterable

from pytest_gpuaccept.core.line_prefixes import plain_output
from pytest_gpuaccept.system.host_errors import host_errors
from pytest_gpuaccept.system.log_events import Event, LogRules, seconds_since_boot

# The colours of dmesg, and the NULs that a crash leaves in a syslog file.
_NOISE = re.compile(r"\x1b\[[\d;]*m|\x00")
_DATE = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+|\[(\w{3} \w{3} +\d+ [\d:]+ \d{4})\]|\b[A-Z][a-z]{2} {1,2}\d\d? [\d:]{8}")
_OF_THE_KERNEL = re.compile(
    r"""
    \b\d{1,4},\d+,\d+,[-c+][^;]{0,80};                                    # /dev/kmsg
    | \[\ *\+?\d+\.\d+\ *(?:<[\d. ]+>)?\] | \d\ \d\d:\d\d:\d\d\ \d{4}\]          # dmesg, with -d, -H or -T
    | \d-\d\dT\d\d:\d\d:\d\d,\d{6}[-+] | ^kern\ *: | ^<[0-7]>               # with --time-format iso, -x or -r
    | \bkernel: | _TRANSPORT"?\ ?[:=]\ ?"?kernel                          # syslog and the journal
    | ^Linux\ version\ \d | \bNVRM: | \[drm\] | \b(?:amdgpu|hycu|hydcu):  # no prefix at all, as from dmesg -t
    | ^[a-z][\w-]{1,30}\ [0-9a-f]{1,8}[-:][0-9a-f.:-]{1,20}:\             # a driver and its device
    """,
    re.VERBOSE,
)
# These are no log, even where a job's console has put a time before them.
_REFUSAL = re.compile(r"\b(?:dmesg|journalctl): |-- No entries --|No journal files")


class LogParser:
    """Keeps its place between calls, since a live log arrives in pieces."""

    def __init__(self, rules: Iterable[type[LogRules]]) -> None:
        self.rules = [make() for make in rules]

    def feed(self, text: str) -> list[Event]:
        lines = _NOISE.sub("", text).splitlines()
        of_the_host, events, said = host_errors(lines), [], set[tuple[object, ...]]()
        for number, line in enumerate(lines):
            of_a_vendor = filter(None, (rules.read(line) for rules in self.rules))
            if not (event := of_the_host.get(number) or next(of_a_vendor, None)):
                continue
            what = (event.source, event.severity, event.bus_id, event.code or event.meaning)
            if not (event.repeats and what in said):
                events.append(self._located(event, line))
            said.add(what)
        return events

    def _located(self, event: Event, line: str) -> Event:
        uuid = next((rules.uuids[event.bus_id] for rules in self.rules if event.bus_id in rules.uuids), None)
        when = (date := _DATE.search(line)) and (date[1] or date[0])
        return event._replace(uuid=uuid, seconds_since_boot=seconds_since_boot(line), date=when, line=line.strip())


def is_kernel_log(text: str) -> bool:
    """Whether any line is the kernel's. A log without faults is evidence; other text without faults is none."""
    lines = (line.strip() for form in (str, plain_output) for line in form(_NOISE.sub("", text)).splitlines())
    return any(_OF_THE_KERNEL.search(line) and not _REFUSAL.search(line) for line in lines)
