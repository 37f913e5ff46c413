"""What a fleet's report needs of one record. A record of eight cards has 8 MB, so only those parts are decoded."""

import hashlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from pytest_gpuaccept.fleet.finding import Found
from pytest_gpuaccept.model.catalogue import METRICS
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.core.metric import EVERY_LOAD
from pytest_gpuaccept.core.names import HOST, Kind, Verdict
from pytest_gpuaccept.core.ports import Port
from pytest_gpuaccept.core.record import RECORD_FORMAT, WHOLE_RUN, Outcome
from pytest_gpuaccept.reports.csv_files import csv_lines
from pytest_gpuaccept.reports.junit import is_shown, suite
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.reports.states import case_state, gravest_by_group
from pytest_gpuaccept.reports.tables import SHORT_OF_A_LIMIT

CSV_COLUMNS = ("host", "verdict", "metric", "subject", "serial", "value", "unit", "min", "max", "outcome", "method")
# Speeds and the like, in which like cards should agree.
COMPARED = {
    name for name, metric in METRICS.items() if metric.check != EVERY_LOAD and metric.better and metric.margin
} | {"stress.temp_edge", "stress.temp_junction", "stress.temp_mem"}
_VERSIONS = ("kernel", "torch", "pytest-gpuaccept")


class _Measurement(Struct, gc=False):
    metric: str
    subject: str
    value: float | None
    unit: str
    outcome: Outcome
    check: str = ""
    method: str = ""
    limit: Raw = Raw(b"null")


class _Limit(Struct):
    min: float | None = None
    max: float | None = None


class _Observation(Struct, gc=False):
    fact: str
    value: str | None


class _Case(Struct, gc=False):
    id: str
    outcome: str
    group: str = ""
    kind: Kind | None = None
    message: str = ""
    seconds: float = 0


class Cause(Struct):
    cause: str
    kind: Kind
    text: str


class _Profile(Struct):
    name: str = ""
    workload: dict[str, Any] = {}
    metrics: dict[str, Raw] = {}


class _Rejudged(Struct):
    at: datetime


class _Record(Struct):
    format: int
    host: str
    verdict: Verdict
    started: datetime
    level: str
    profile: _Profile
    measurements: list[_Measurement]
    cases: list[_Case]
    causes: list[Cause] = []
    not_covered: list[str] = []
    cards: list[Card] = []
    ports: list[Port] = []
    observations: list[_Observation] = []
    software: dict[str, str] = {}
    rejudged: _Rejudged | None = None
    amended: datetime | None = None


_DECODER, _LIMITS = msgspec.json.Decoder(_Record), msgspec.json.Decoder(_Limit | None)
# The metric; the model of card, or of host; the method; and the level with a digest of the workload.
Like = tuple[str, str, str, str]


@dataclass
class Digest:
    name: str
    verdict: Verdict = "INCOMPLETE"
    page: Path | None = None
    # The same for a run and its copies, of which the one judged last counts.
    origin: tuple[str, str] | None = None
    judged_again: float = 0.0
    profile: str = ""
    groups: dict[str, str] = field(default_factory=dict)
    causes: list[Cause] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    waived: bool = False
    fails_the_build: bool = True
    cards: dict[str, str] = field(default_factory=dict)
    # By what has the version, such as "driver".
    versions: dict[str, set[str]] = field(default_factory=dict)
    # Each with its subject, and whether it is within its limits.
    values: list[tuple[Like, str, float, bool]] = field(default_factory=list)
    # Its parts of the JUnit file and the CSV lie in the spool under this word, which stands in them for its name.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


def digest(found: Found, spool: Path) -> Digest:
    record, trouble = None, found.trouble
    try:
        record = _read(found.record) if found.record else None
    except BadInput as error:
        trouble = str(error)
    one = _of_record(record) if record else Digest(found.record.parent.name if found.record else "")
    one.name = found.name or one.name
    pages = (record and found.record and found.record.with_name("report.html"), found.console)
    one.page = next((page for page in pages if page and page.is_file()), None)
    cases = [case for case in record.cases if is_shown(case)] if record else []
    if trouble:
        one.causes.insert(sum(cause.kind == "hardware" for cause in one.causes), Cause("no_run", "evidence", trouble))
        one.verdict = "REJECTED" if one.verdict == "REJECTED" else "INCOMPLETE"
        cases = [
            *(case for case in cases if case.id != WHOLE_RUN),
            _Case(WHOLE_RUN, "failed", kind="evidence", message=trouble),
        ]
    one.fails_the_build = one.verdict in ("REJECTED", "INCOMPLETE") or any(case.outcome == "failed" for case in cases)
    xml = suite(f"gpuaccept.{one.token}", cases, {"verdict": one.verdict}, {}, f"{one.token}.", hostname=one.token)
    (spool / f"{one.token}.xml").write_text(xml, encoding="utf-8")
    rows = list(_rows(one, record)) if record else []
    empty = [one.token, one.verdict, *[""] * (len(CSV_COLUMNS) - 2)]
    (spool / f"{one.token}.csv").write_text(csv_lines(rows or [empty]), encoding="utf-8")
    return one


def _read(path: Path) -> _Record:
    try:
        if (record := _DECODER.decode(path.read_bytes())).format <= RECORD_FORMAT:
            return record
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError):
        pass
    # The slow reader says what is wrong, and takes what an editor has done to the encoding.
    return _DECODER.decode(load_run(path).model_dump_json(by_alias=True))


def _of_record(record: _Record) -> Digest:
    wanted, short = COMPARED | record.profile.metrics.keys(), set(SHORT_OF_A_LIMIT)
    record.measurements = [m for m in record.measurements if m.metric in wanted or m.outcome in short]
    warned = {m.check for m in record.measurements if m.outcome == "warned"}
    facts = {seen.fact: seen.value for seen in record.observations if seen.value}
    versions = {name: {record.software[name]} for name in _VERSIONS if name in record.software}
    told = [("driver", card.driver) for card in record.cards] + [("toolkit", facts.get("toolkit"))]
    told += [(f"VBIOS of {card.make}", card.vbios) for card in record.cards]
    told += [(f"firmware of {port.board}", port.firmware) for port in record.ports]
    for name, version in told:
        if version:
            versions.setdefault(name, set()).add(version)
    later = [time.timestamp() for time in (record.amended, record.rejudged and record.rejudged.at) if time]
    return Digest(
        name=record.host,
        verdict=record.verdict,
        origin=(record.host, record.started.isoformat()),
        judged_again=max(later, default=0.0),
        profile=f"{record.profile.name}, {record.level}",
        groups=gravest_by_group(
            (case.group, case_state(case.outcome, case.kind, case.id in warned)) for case in record.cases
        ),
        causes=record.causes,
        not_covered=record.not_covered,
        waived=any(case.outcome == "waived" for case in record.cases),
        cards={card.name: card.serial or card.uuid or "" for card in record.cards},
        versions=versions,
        values=list(_values(record, facts.get("cpu_model") or HOST)),
    )


def _values(record: _Record, processors: str) -> Iterator[tuple[Like, str, float, bool]]:
    loads = f"{record.level} {hashlib.sha256(msgspec.json.encode(record.profile.workload)).hexdigest()[:8]}"
    tested = [card for card in record.cards if card.selection == "selected"]
    models = {card.name: card.kind for card in tested} | {port.name: port.board or "" for port in record.ports}
    together = f"{len(tested)} x {', '.join(sorted({card.kind for card in tested}))}"
    likes: dict[Like, Like] = {}
    for measured in record.measurements:
        if measured.metric in COMPARED and measured.value is not None:
            of_the_host = METRICS[measured.metric].group == "host"
            model = processors if of_the_host else models.get(measured.subject, together)
            like = (measured.metric, model, measured.method, loads)
            yield (
                likes.setdefault(like, like),
                measured.subject,
                measured.value,
                measured.outcome not in ("failed", "waived"),
            )


def _rows(one: Digest, record: _Record) -> Iterator[list[object]]:
    for m in record.measurements:
        limit = _LIMITS.decode(m.limit) or _Limit()
        yield [
            one.token,
            one.verdict,
            m.metric,
            m.subject,
            one.cards.get(m.subject),
            m.value,
            m.unit,
            limit.min,
            limit.max,
            m.outcome,
            m.method,
        ]
