"""Put the failures of many cases down to the card, port or node behind them."""

from collections import Counter
from collections.abc import Iterable

from pytest_gpuaccept.core.names import ALL_GPUS, pair_of
from pytest_gpuaccept.core.record import Case, Finding

Failure = tuple[Case, Finding]

# Causes, found on one card, that slow or cut whatever it does with others.
_OF_A_LINK = ("link_down", "slow_link", "card_link_errors", "narrow_link", "link_errors", "bad_row")
_OF_A_SLOW_CARD = ("heat", "power_brake", "power_cap", "clock_setting", "low_clock")
_OF_A_PART = ("port_down", "port_rate", "flapping_link", "port_pcie", "port_errors", "slow_port", "slow_node")
_FOLLOW_A_LINK = ("pair_speed", "team_speed", "peer_access", "link_type")
_ONE_PAIR = {"pair_speed": "is slow", "pair_wrong": "changes data", "peer_access": "has no peer access"}
_ROW_REMEDY = "Reseat the card, and look at its links; replace it if that does not mend it."


def attribute(cases: list[Case]) -> list[Failure]:
    failures = [(case, finding) for case in cases for finding in case.findings]
    blamed = _rows(cases, failures)
    failures = _of_ports([(case, blamed.get(id(finding), finding)) for case, finding in failures])
    # Rows last, so that a link which is known to be down explains its card's row too.
    of_links = sorted((f for _, f in failures if f.cause in _OF_A_LINK), key=lambda f: f.cause == "bad_row")
    slowed = {finding.subject: finding for _, finding in failures if finding.cause in _OF_A_SLOW_CARD}
    return [
        (
            case,
            _put_down_to(slowed.get(f.subject), f)
            if f.cause == "straggler"
            else _explained_by_a_link(case, f, of_links),
        )
        for case, f in failures
    ]


def _of_ports(failures: list[Failure]) -> list[Failure]:
    """All that fails on one port, or one NUMA node, has one cause: the most basic."""
    first: dict[str, Finding] = {}
    for finding in sorted(
        (f for _, f in failures if f.symptom in _OF_A_PART), key=lambda f: _OF_A_PART.index(f.symptom)
    ):
        explanation = f"{finding.subject}: {finding.text}"
        first.setdefault(
            finding.subject, finding.model_copy(update={"cause": finding.symptom, "explanation": explanation})
        )
    return [(case, _put_down_to(first.get(f.subject), f) if f.symptom in _OF_A_PART else f) for case, f in failures]


def _rows(cases: list[Case], failures: list[Failure]) -> dict[int, Finding]:
    """New findings, by the id of those that they replace."""
    alike: dict[tuple[str, str], list[Finding]] = {}
    for case, finding in failures:
        if pair_of(finding.subject) and not finding.cause:
            alike.setdefault((case.check, finding.symptom), []).append(finding)
    replaced = {}
    for (check, symptom), findings in alike.items():
        tested = {(c.cards[0], c.cards[1]) for c in cases if c.check == check and c.was_judged}
        failed = {pair for finding in findings if (pair := pair_of(finding.subject))}
        cards = _cards_with_a_row(tested, failed)
        everywhere = 2 * len(cards) > len({card for pair in tested for card in pair})
        what = _ONE_PAIR.get(symptom, f"fails {check}")
        for finding in findings:
            source, target = pair_of(finding.subject) or ("", "")
            if everywhere:
                update = {"subject": ALL_GPUS, "cause": symptom, "explanation": f"nearly every pair {what}"}
            elif card := next((card for card in cards if card in (source, target)), None):
                peers = {one for pair in failed if card in pair for one in pair} - {card}
                explanation = f"{card} {what} with {len(peers)} of its peers"
                update = {"subject": card, "cause": "bad_row", "explanation": explanation, "remedy": _ROW_REMEDY}
            elif symptom in _ONE_PAIR and (target, source) in failed:
                first, second = sorted((source, target))
                explanation = f"the pair of {first} and {second} {what}"
                update = {"subject": f"{first}>{second}", "cause": symptom, "explanation": explanation}
            else:
                continue
            replaced[id(finding)] = finding.model_copy(update=update)
    return replaced


def _cards_with_a_row(tested: set[tuple[str, str]], failed: set[tuple[str, str]]) -> list[str]:
    """Those that fail with several peers and most, as source or as target."""

    def counts(pairs: Iterable[tuple[str, str]]) -> Counter[tuple[int, str]]:
        return Counter(end for pair in pairs for end in enumerate(pair))

    tried = counts(tested)
    return sorted({card for (end, card), bad in counts(failed).items() if bad > 1 and 2 * bad > tried[end, card]})


def _explained_by_a_link(case: Case, finding: Finding, of_links: list[Finding]) -> Finding:
    if finding.symptom not in _FOLLOW_A_LINK or finding.cause not in ("", "bad_row", finding.symptom):
        return finding
    if finding.cause == "bad_row":
        cards = [finding.subject]
    else:
        cards = [] if finding.cause and finding.subject == ALL_GPUS else case.cards
    return _put_down_to(next((one for one in of_links if one.subject in cards), None), finding)


def _put_down_to(known: Finding | None, finding: Finding) -> Finding:
    if known is None or known.cause == finding.cause:
        return finding
    return finding.model_copy(update=known.model_dump(include={"subject", "cause", "explanation", "remedy"}))
