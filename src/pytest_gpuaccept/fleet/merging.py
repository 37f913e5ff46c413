"""Many hosts' records as one fleet."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import get_args

from pytest_gpuaccept.core import Kind, Message, Verdict, grouped, join, msg
from pytest_gpuaccept.fleet.distributions import Distribution, Outlier, distributions
from pytest_gpuaccept.fleet.locate import FoundRun
from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.summary import HostSummary, summarise

# The worst first.
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
_RUNS_PER_PROCESS, _MAX_PROCESSES = 16, 8


@dataclass(frozen=True)
class SharedCause:
    cause: str
    kind: Kind
    # Each with the hosts that report it.
    texts: dict[Message, list[str]]

    @property
    def hosts(self) -> str:
        return fold(host for hosts in self.texts.values() for host in hosts)


@dataclass(frozen=True)
class Fleet:
    # By label: the host's name, numbered where several runs have one name.
    hosts: dict[str, HostSummary]
    spreads: list[Distribution]

    @property
    def verdict(self) -> Verdict:
        return next(verdict for verdict in VERDICTS if self.hosts_with(verdict))

    @property
    def tally(self) -> Message:
        counts = Counter(host.verdict for host in self.hosts.values())
        parts = (
            msg("{count} ACCEPTED", count=counts["ACCEPTED"]),
            msg("{count} PARTIAL", count=counts["PARTIAL"]),
            msg("{count} INCOMPLETE", count=counts["INCOMPLETE"]),
            msg("{count} REJECTED", count=counts["REJECTED"]),
        )
        return join((part for part in parts if part.params["count"]), "clauses")

    def hosts_with(self, verdict: Verdict) -> list[str]:
        return [host.name for host in self.hosts.values() if host.verdict == verdict]

    def causes(self) -> list[SharedCause]:
        shared = grouped(((c.cause, c.kind), (c.text, host.name)) for host in self.hosts.values() for c in host.causes)
        ordered = sorted(shared, key=lambda key: (key[1] != "hardware", -len(shared[key])))
        return [SharedCause(*key, grouped(shared[key])) for key in ordered]

    def outliers(self) -> list[Outlier]:
        found = (outlier for spread in self.spreads for outlier in spread.outliers)
        return sorted(found, key=lambda outlier: (outlier.host, outlier.subject))

    def differing_versions(self) -> dict[str, dict[str, str]]:
        """By what has the version; then by version, the commonest first, the hosts that have it."""
        seen = ((name, (version, host.name)) for host in self.hosts.values() for name, version in host.versions)
        return {
            name: {version: fold(hosts[version]) for version in sorted(hosts, key=lambda one: -len(hosts[one]))}
            for name, entries in grouped(seen).items()
            if len(hosts := grouped(entries)) > 1
        }

    def not_covered(self) -> dict[Message, str]:
        gaps = grouped((gap, host.name) for host in self.hosts.values() for gap in host.not_covered)
        return {gap: fold(hosts) for gap, hosts in gaps.items()}

    def notes(self) -> Iterator[Message]:
        hosts = self.hosts.values()
        if names := fold(host.name for label, host in self.hosts.items() if label != host.name):
            yield msg("There are several runs of {hosts}. All of them count.", hosts=names)
        owners = grouped((serial, host.name) for host in hosts for serial in host.cards.values() if serial)
        if names := fold(name for sharing in owners.values() if len(set(sharing)) > 1 for name in sharing):
            yield msg(
                "The same card was found in more than one of {hosts}. Two names may stand for one machine.", hosts=names
            )
        if len(profiles := sorted({host.profile for host in hosts if host.profile})) > 1:
            yield msg("The hosts were judged by different profiles or levels: {profiles:clauses}.", profiles=profiles)
        if names := fold(host.name for host in hosts if host.waived):
            yield msg("Failures were waived on {hosts}.", hosts=names)


def merge(found: Sequence[FoundRun], spool: Path) -> Fleet:
    """Each host's part of the JUnit file and of the CSV is left in `spool`."""
    read = partial(summarise, spool=spool)
    if (processes := min(os.cpu_count() or 1, len(found) // _RUNS_PER_PROCESS, _MAX_PROCESSES)) < 2:
        summaries = list(map(read, found))
    else:
        with ProcessPoolExecutor(processes) as pool:
            summaries = list(pool.map(read, found, chunksize=4))
    revisions = grouped((host.origin, host.revised) for host in summaries)
    current = (host for host in summaries if host.revised == max(revisions[host.origin]))
    hosts: dict[str, HostSummary] = {}
    for host in sorted(current, key=lambda host: (len(host.name), host.name)):
        labels = (host.name if number == 1 else f"{host.name}#{number}" for number in count(1))
        hosts[next(label for label in labels if label not in hosts)] = host
    return Fleet(hosts, list(distributions({label: host.values for label, host in hosts.items()})))
