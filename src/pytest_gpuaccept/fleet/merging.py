"""Many hosts' records as one fleet."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

from pytest_gpuaccept.fleet.digest import Digest, digest
from pytest_gpuaccept.fleet.finding import Found
from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.spreads import Outlier, Spread, Values
from pytest_gpuaccept.core.names import Kind, Verdict
from pytest_gpuaccept.core.units import format_quantity

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
_RUNS_A_PROCESS, _MOST_PROCESSES = 16, 8


@dataclass(frozen=True)
class SharedCause:
    cause: str
    kind: Kind
    # Each with the hosts of which it is said.
    texts: dict[str, list[str]]

    @property
    def hosts(self) -> str:
        return fold(host for hosts in self.texts.values() for host in hosts)


@dataclass(frozen=True)
class Fleet:
    # By the number under which its values were kept.
    hosts: dict[int, Digest]
    # Unique, where two runs bear one host's name.
    labels: dict[int, str]
    spreads: list[Spread]

    @property
    def verdict(self) -> Verdict:
        return next(verdict for verdict in VERDICTS if self.those(verdict))

    @property
    def tally(self) -> str:
        return "; ".join(
            f"{len(self.those(verdict))} {verdict}" for verdict in reversed(VERDICTS) if self.those(verdict)
        )

    def those(self, verdict: Verdict) -> list[str]:
        return [host.name for host in self.hosts.values() if host.verdict == verdict]

    def causes(self) -> list[SharedCause]:
        shared: dict[tuple[str, Kind], dict[str, list[str]]] = {}
        for host in self.hosts.values():
            for cause in host.causes:
                shared.setdefault((cause.cause, cause.kind), {}).setdefault(cause.text, []).append(host.name)
        causes = [SharedCause(*key, texts) for key, texts in shared.items()]
        return sorted(causes, key=lambda cause: (cause.kind != "hardware", -sum(map(len, cause.texts.values()))))

    def outliers(self) -> list[Outlier]:
        found = (outlier for spread in self.spreads for outlier in spread.outliers)
        return sorted(found, key=lambda outlier: (self.labels[outlier.host], outlier.subject))

    def describe(self, outlier: Outlier) -> str:
        value, median = (format_quantity(number, outlier.metric.unit) for number in (outlier.value, outlier.median))
        side = "below" if outlier.value < outlier.median else "above"
        return f"{outlier.metric.name} is {value}, {outlier.percent:.1f}% {side} its peers' median of {median}"

    def differing_versions(self) -> dict[str, dict[str, str]]:
        """By what has the version; then by version, the commonest first, the hosts that have it."""
        seen: dict[str, dict[str, list[str]]] = {}
        for host in self.hosts.values():
            for name, versions in host.versions.items():
                for version in versions:
                    seen.setdefault(name, {}).setdefault(version, []).append(host.name)
        return {
            name: {
                version: fold(hosts) for version, hosts in sorted(by_version.items(), key=lambda entry: -len(entry[1]))
            }
            for name, by_version in seen.items()
            if len(by_version) > 1
        }

    def not_covered(self) -> dict[str, str]:
        gaps: dict[str, list[str]] = {}
        for host in self.hosts.values():
            for gap in host.not_covered:
                gaps.setdefault(gap, []).append(host.name)
        return {gap: fold(hosts) for gap, hosts in gaps.items()}

    def notes(self) -> Iterator[str]:
        if repeated := [
            name for name, count in Counter(host.name for host in self.hosts.values()).items() if count > 1
        ]:
            yield f"There are several runs of {fold(repeated)}. All of them count."
        owners: dict[str, set[str]] = {}
        for host in self.hosts.values():
            for serial in filter(None, host.cards.values()):
                owners.setdefault(serial, set()).add(host.name)
        if shared := {name for names in owners.values() if len(names) > 1 for name in names}:
            yield f"The same card was found in more than one of {fold(shared)}. Two names may stand for one machine."
        if len(profiles := {host.profile for host in self.hosts.values() if host.profile}) > 1:
            yield f"The hosts were judged by different profiles or levels: {'; '.join(sorted(profiles))}."
        if waived := [host.name for host in self.hosts.values() if host.waived]:
            yield f"Failures were waived on {fold(waived)}."


def merge(found: Sequence[Found], spool: Path) -> Fleet:
    """Each host's part of the JUnit file and of the CSV is left in `spool`."""
    hosts, values = {}, Values()
    for number, host in enumerate(_digests(found, spool)):
        for value in host.values:
            values.add(number, *value)
        hosts[number], host.values = host, []
    latest: dict[object, float] = {}
    for host in hosts.values():
        latest[host.origin] = max(latest.get(host.origin, 0), host.judged_again)
    kept = {number: host for number, host in hosts.items() if host.judged_again == latest[host.origin]}
    kept = dict(sorted(kept.items(), key=lambda entry: (len(entry[1].name), entry[1].name)))
    seen, labels = Counter[str](), {}
    for number, host in kept.items():
        seen[host.name] += 1
        labels[number] = host.name + f"#{seen[host.name]}" * (seen[host.name] > 1)
    return Fleet(kept, labels, list(values.spreads(kept)))


def _digests(found: Sequence[Found], spool: Path) -> Iterator[Digest]:
    read = partial(digest, spool=spool)
    if (processes := min(os.cpu_count() or 1, len(found) // _RUNS_A_PROCESS, _MOST_PROCESSES)) < 2:
        yield from map(read, found)
        return
    with ProcessPoolExecutor(processes) as pool:
        yield from pool.map(read, found, chunksize=4)
