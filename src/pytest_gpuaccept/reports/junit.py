"""JUnit, written from the record so that it cannot disagree with the verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pytest_gpuaccept.core import Message
from pytest_gpuaccept.core.metric import EVERY_LOAD
from pytest_gpuaccept.core.record import WHOLE_RUN, Case, Run
from pytest_gpuaccept.reports import overview, tables
from pytest_gpuaccept.reports.text import printable

HEAD, TAIL = '<?xml version="1.0" encoding="utf-8"?>\n<testsuites>\n', "</testsuites>\n"
# Jenkins keys a test's history on this name.
_SUITE = "gpuaccept"


def unfinished_junit() -> str:
    """Stands in the file's place from the first moment, so that a killed run can never look green."""
    case = Case(id=WHOLE_RUN, outcome="failed", kind="evidence", message=Message("the run did not finish"))
    return HEAD + suite(_SUITE, [case], {"verdict": "INCOMPLETE"}, {}) + TAIL


def junit(run: Run) -> str:
    output: dict[str, list[str]] = {}
    rows = [(seen.check, row) for seen in run.observations for row in tables.fact_rows([seen])]
    # Jenkins keeps only 1000 characters of a passing case's output, so the sensors around each load are left out.
    rows += [
        (measured.check, tables.row(run, [measured]))
        for measured in run.measurements
        if run.metric_of(measured).check != EVERY_LOAD or measured.outcome in tables.SHORT_OF_A_LIMIT
    ]
    for check, row in sorted(rows, key=lambda entry: not entry[1].limit):
        limit = f", limit {row.limit}" if row.limit else ""
        output.setdefault(check, []).append(f"{row.subject} {row.metric} {row.measured}{limit}: {row.outcome}")
    properties = {"verdict": run.verdict, "profile": run.profile.name, "level": run.level}
    if beside := overview.beside_the_verdict(run):
        properties["terms"] = "; ".join(beside)
    cases = [case for case in run.cases if is_shown(case)]
    timestamp = run.started.isoformat(timespec="seconds")
    return HEAD + suite(_SUITE, cases, properties, output, hostname=run.host, timestamp=timestamp) + TAIL


def is_shown(case: Case) -> bool:
    return case.outcome in ("failed", "waived") or (case.outcome in ("passed", "skipped") and case.id != WHOLE_RUN)


def suite(
    name: str, cases: Sequence[Case], properties: Mapping[str, str], output: Mapping[str, list[str]],
    class_prefix: str = "", **attributes: str,
) -> str:  # fmt: skip
    outcomes = Counter(case.outcome for case in cases)
    counts = {"tests": len(cases), "failures": outcomes["failed"], "skipped": outcomes["skipped"] + outcomes["waived"]}
    attributes |= {key: str(count) for key, count in counts.items()}
    attributes |= {"errors": "0", "name": name, "time": f"{sum(case.seconds for case in cases):.3f}"}
    root = Element("testsuite", attributes)
    listed = SubElement(root, "properties")
    for key, value in properties.items():
        SubElement(listed, "property", name=key, value=value)
    for case in cases:
        address, bracket, parameters = case.id.partition("[")
        path, *classes, function = address.split("::") if "::" in address else (address, "all")
        classname = class_prefix + ".".join([path.removesuffix(".py").replace("/", "."), *classes])
        names = {"classname": classname, "name": function + bracket + parameters}
        element = SubElement(root, "testcase", names, time=f"{case.seconds:.3f}")
        if case.outcome == "failed":
            SubElement(element, "failure", message=case.message, type=case.kind or "partial").text = case.message
        elif case.outcome == "skipped":
            SubElement(element, "skipped", message=case.message)
        elif case.outcome == "waived":
            SubElement(element, "skipped", message=case.message, type="waived").text = case.message
        if case.id in output:
            SubElement(element, "system-out").text = "\n".join(output[case.id])
    indent(root, level=1)
    return f"  {printable(tostring(root, encoding='unicode'))}\n"
