"""What a fleet's report keeps of one host. A record of eight cards has 9 MB, too much to hold for 1,000 hosts."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from pytest_gpuaccept.core import BadInput, Cause, Message, Problem, Verdict, msg, registry
from pytest_gpuaccept.core.group import long_load_parts
from pytest_gpuaccept.core.metric import EVERY_LOAD
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.core.record import NO_RUN, Run
from pytest_gpuaccept.evaluation.causes import alteration
from pytest_gpuaccept.evaluation.settings import comparable_workload
from pytest_gpuaccept.evaluation.terms import changed_terms, limits_of
from pytest_gpuaccept.evaluation.verdict import evaluate, exit_code, with_problem
from pytest_gpuaccept.fleet.locate import FoundRun, host_of
from pytest_gpuaccept.reports.csv_files import csv_lines
from pytest_gpuaccept.reports.junit import is_shown, suite
from pytest_gpuaccept.reports.overview import beside_the_verdict, retest_terms
from pytest_gpuaccept.reports.saved_run import doubts, open_run
from pytest_gpuaccept.reports.states import case_state, gravest_by_group
from pytest_gpuaccept.reports.tables import SHORT_OF_A_LIMIT

CSV_COLUMNS = ("host", "verdict", "metric", "subject", "serial", "value", "unit", "min", "max", "outcome", "method")


class PeerGroup(NamedTuple):
    """Values are compared only where all of these agree."""

    metric: str
    # Of the card, the adapter or the processors.
    model: str
    method: str
    # The level, and a hash of the workload; for a fingerprint, the software.
    loads: str


class Value(NamedTuple):
    peers: PeerGroup
    subject: str
    value: float
    within_limits: bool


class Rejudgement(NamedTuple):
    text: Message
    changes: tuple[Message, ...]


class Revision(NamedTuple):
    """When a record was last amended, and last judged again; zero for never."""

    amended: float
    rejudged: float

    def yields_to(self, other: "Revision") -> bool:
        """Not to one that lacks its evidence from between hosts, however late that was judged."""
        return self != other and self.amended <= other.amended and self.rejudged <= other.rejudged


@dataclass
class HostSummary:
    name: str
    verdict: Verdict
    page: Path | None
    # The same for a run and its copies. None where it can neither replace another nor be replaced.
    origin: tuple[object, ...] | None
    # The origins of the runs that it resumes, and so replaces.
    resumes: list[tuple[object, ...]]
    revision: Revision
    rejudgement: Rejudgement | None
    profile: str
    # A hash of the limits, which can differ under one name.
    limits: int
    groups: dict[str, str]
    causes: list[Cause]
    not_covered: list[Message]
    notes: list[Message]
    waived: bool
    fails_the_build: bool
    # Serial numbers, by card.
    cards: dict[str, str]
    # Each after what has it, such as the driver.
    versions: list[tuple[str, str]]
    values: list[Value]
    fingerprints: list[Value]
    # Names its parts of the JUnit file and the CSV in the spool, and stands in them for the host's label.
    token: str


@cache
def compared_metrics() -> frozenset[str]:
    """Speeds and the like, in which like cards should agree."""
    rates = (name for name, m in registry().metrics.items() if m.check != EVERY_LOAD and m.better and m.margin)
    return frozenset({*rates, "stress.temp_edge", "stress.temp_junction", "stress.temp_mem"})


@cache
def fingerprint_metrics() -> frozenset[str]:
    return frozenset(name for name, metric in registry().metrics.items() if metric.is_fingerprint)


def evaluate_host(name: str, record: Run | None, trouble: Message) -> Run:
    """`record` is evaluated. A host that gave none is a run in which nothing but its trouble was observed."""
    if record and not trouble:
        return record
    run = record or Run(host=name, started=datetime.now().astimezone(), level="quick", profile=Profile())
    return evaluate(with_problem(run, Problem("evidence", NO_RUN, trouble)))


def summarise(found: FoundRun, spool: Path, problems: Sequence[Problem] = ()) -> HostSummary:
    """`problems` are what only the other hosts show."""
    record, trouble = None, found.trouble
    try:
        record = open_run(found.record).run if found.record else None
    except BadInput as error:
        trouble = Message(error)
    name = found.name or (record.host if record else host_of(found.record) if found.record else "")
    run = evaluate_host(name, record, trouble)
    if problems:
        run = evaluate(reduce(with_problem, problems, run))
    pages = (record and found.record and found.record.with_name("report.html"), found.console)
    altered = alteration(run) is not None
    warned = {m.check for m in run.measurements if m.outcome == "warned"}
    groups = gravest_by_group((c.group, case_state(c.outcome, c.kind, c.id in warned)) for c in run.cases)
    host = HostSummary(
        name=name,
        verdict=run.verdict,
        page=next((page for page in pages if page and page.is_file()), None),
        origin=(run.host, run.started.isoformat(), altered) if record and not trouble else None,
        resumes=[(run.host, one.started.isoformat(), False) for one in run.history if not (altered or trouble)],
        revision=Revision(*(at.timestamp() if at else 0 for at in (run.amended, run.rejudged and run.rejudged.at))),
        rejudgement=_rejudgement(run),
        profile=f"{run.profile.name}, {run.level}" if record else "",
        limits=crc32(repr(limits_of(run.profile)).encode()),
        groups={} if altered else groups,
        causes=run.causes,
        not_covered=run.not_covered,
        notes=[*doubts(run), *retest_terms(run), *map(Message, run.profile.warnings)],
        waived=any(case.outcome == "waived" for case in run.cases),
        fails_the_build=exit_code(run) != 0,
        cards={card.name: card.serial or card.uuid or "" for card in run.cards},
        versions=_versions(run),
        values=[] if altered else list(_values(run)),
        fingerprints=[] if altered else list(_fingerprints(run)),
        token=uuid.uuid4().hex,
    )
    _spool(host, run, spool)
    return host


def _rejudgement(run: Run) -> Rejudgement | None:
    if not (was := run.rejudged):
        return None
    verdicts = {"was": was.verdict, "first": was.profile, "now": run.verdict, "profile": run.profile.name}
    text = msg("was {was} under '{first}', and is {now} under '{profile}'", **verdicts)
    return Rejudgement(text, tuple(changed_terms(run)) or (msg("no limit changed"),))


def _versions(run: Run) -> list[tuple[str, str]]:
    seen = [(name, run.software.get(name)) for name in (msg("kernel"), "torch", "pytest-gpuaccept")]
    seen += [(msg("driver"), card.driver) for card in run.cards] + [(msg("toolkit"), run.fact("toolkit"))]
    seen += [(msg("VBIOS of {model}", model=card.make), card.vbios) for card in run.cards]
    seen += [(msg("firmware of {model}", model=str(port.board)), port.firmware) for port in run.ports]
    return [(name, version) for name, version in dict.fromkeys(seen) if version]


def _values(run: Run) -> Iterator[Value]:
    loads = f"{run.level} {crc32(comparable_workload(run, None).model_dump_json().encode())}"
    models = {card.name: card.kind for card in run.tested_cards} | {port.name: port.board or "" for port in run.ports}
    all_cards = f"{len(run.tested_cards)} x {', '.join(sorted({card.kind for card in run.tested_cards}))}"
    processors, compared = run.fact("cpu_model") or msg("host"), compared_metrics()
    # One object for each, which is then pickled once.
    peer_group, parts = cache(PeerGroup), long_load_parts(run)
    for m in run.measurements:
        if m.metric in compared and m.value is not None:
            model = processors if run.metric_of(m).group == "host" else models.get(m.subject, all_cards)
            within_limits = m.outcome not in ("failed", "waived")
            peers = peer_group(m.metric, model, parts.get(m.check, m.method), loads)
            yield Value(peers, m.subject, m.value, within_limits)


def _fingerprints(run: Run) -> Iterator[Value]:
    """Processors of one name may still take other paths through a library, so CPU workers are left out."""
    versions, peer_group = run.versions, cache(PeerGroup)
    software = [versions.get(name) for name in ("pytest-gpuaccept", "torch", "runtime")]
    setting = f"{software} {sorted(run.profile.site.env.items())}"
    cards = {card.name: card for card in run.tested_cards if card.is_gpu}
    for m in run.measurements:
        if m.metric in fingerprint_metrics() and m.value is not None and m.subject in cards:
            card = cards[m.subject]
            yield Value(peer_group(m.metric, card.make, m.method, f"{card.driver} {setting}"), m.subject, m.value, True)


def _spool(host: HostSummary, run: Run, spool: Path) -> None:
    token, cases = host.token, list(filter(is_shown, run.cases))
    properties: dict[str, str] = {"verdict": run.verdict}
    if beside := beside_the_verdict(run):
        properties["terms"] = "; ".join(beside)
    xml = suite(f"gpuaccept.{token}", cases, properties, {}, f"{token}.", hostname=token)
    (spool / f"{token}.xml").write_text(xml, encoding="utf-8")
    wanted = {*compared_metrics(), *run.profile.metrics}
    rows: list[list[object]] = []
    for m in (m for m in run.measurements if m.metric in wanted or m.outcome in SHORT_OF_A_LIMIT):
        limits, serial = (m.limit and m.limit.min, m.limit and m.limit.max), host.cards.get(m.subject)
        rows.append([token, run.verdict, m.metric, m.subject, serial, m.value, m.unit, *limits, m.outcome, m.method])
    empty: list[object] = [token, run.verdict, *[""] * (len(CSV_COLUMNS) - 2)]
    (spool / f"{token}.csv").write_text(csv_lines(*(rows or [empty])), encoding="utf-8")
