"""Host names, written short."""

from collections.abc import Iterable

from pytest_gpuaccept.core import PLAIN_NAME


def fold(hosts: Iterable[str]) -> str:
    """As node[001-004,017]. Without ClusterShell it is a plain list, which clush and Slurm take too."""
    names = sorted(set(hosts))
    plain = [name for name in names if PLAIN_NAME.fullmatch(name)]
    try:
        from ClusterShell.NodeSet import NodeSet
    except ImportError:
        return ",".join(names)
    return ",".join(filter(None, [str(NodeSet.fromlist(plain)), *sorted(set(names) - set(plain))]))
