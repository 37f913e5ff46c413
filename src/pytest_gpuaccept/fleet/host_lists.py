"""Read a list of hosts. ClusterShell and Slurm build every name of a range at once, so it is counted before them."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from reprlib import Repr

from pytest_gpuaccept.core import PLAIN_NAME, BadInput
from pytest_gpuaccept.core.input_limits import HOST_LIST, LONGEST_HOST_NAME, MOST_HOSTS, check_count, read_bytes
from pytest_gpuaccept.core.text import decode_text

# A term runs to the next operator that is outside brackets.
_TOKEN = re.compile(r"(?P<operator>[,!&^]|\Z)|\[[^\[\]]*\]|[^,!&^\[\]]+|(?P<stray>.)")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*(?:/\s*([1-9]\d{0,17})\s*)?)?", re.ASCII)
_OPERATIONS = {
    ",": set.update,
    "!": set.difference_update,
    "&": set.intersection_update,
    "^": set.symmetric_difference_update,
}
_PART_LENGTH = 2**15
_SHORTENED = Repr()
_SHORTENED.maxstring = 80


def plain_name(name: str) -> str:
    """It becomes a folder's name, and an argument of ssh."""
    if not PLAIN_NAME.fullmatch(name) or len(name) > LONGEST_HOST_NAME:
        raise ValueError(f"{_SHORTENED.repr(name)} is not a host's name or IPv4 address")
    return name


def read_hosts_file(path: Path) -> str:
    """As one node set."""
    try:
        text = decode_text(read_bytes(path, HOST_LIST))
    except BadInput as error:
        raise BadInput(f"--hosts-file: {error}") from None
    except UnicodeError:
        raise BadInput(f"--hosts-file: {path}: this is not text") from None
    return re.sub(r"[\s,]+", ",", re.sub(r"#.*", "", text)).strip(",")


def check_size(node_set: str) -> None:
    """Every name counts, though it be repeated or excluded, since each has to be built."""
    shown, count = _SHORTENED.repr(node_set), 0
    for _, term in _terms(node_set):
        check_count(shown, count := count + _size(term), MOST_HOSTS, "hosts")


def expand(node_set: str) -> list[str]:
    """In ClusterShell's syntax, and in the order of their numbers."""
    check_size(node_set)
    shown, hosts, count = _SHORTENED.repr(node_set), set[str](), 0
    for operator, term in _terms(node_set):
        names = [term] if PLAIN_NAME.fullmatch(term) else _names(term)
        # Only now is the size of a group, such as @compute, known.
        check_count(shown, count := count + len(names), MOST_HOSTS, "hosts")
        _OPERATIONS[operator](hosts, names)
    return sorted(hosts, key=lambda name: re.sub(r"\d+", lambda digits: chr(len(digits[0])) + digits[0], name))


def parts(node_set: str) -> Iterator[str]:
    """Shorter node sets, which together name the same hosts."""
    part = ""
    for operator, term in _terms(node_set):
        if len(part) > _PART_LENGTH and operator == ",":
            yield part
            part = ""
        part += operator + term if part else term
    yield from filter(None, [part])


def _terms(node_set: str) -> Iterator[tuple[str, str]]:
    """Each after its operator."""
    operator, start = ",", 0
    for token in _TOKEN.finditer(node_set) if node_set.strip() else ():
        if token["stray"]:
            raise _malformed(node_set[start:], "its brackets do not match")
        if token["operator"] is not None:
            if not (term := node_set[start : token.start()].strip()):
                raise _malformed(node_set, f"a name is missing beside '{token['operator'] or operator}'")
            yield operator, term
            operator, start = token["operator"], token.end()


def _size(term: str) -> int:
    if len(shape := _BRACKETS.sub("0", term)) > LONGEST_HOST_NAME:
        raise BadInput(f"{_SHORTENED.repr(shape)}: this is over the limit of {LONGEST_HOST_NAME} characters for a name")
    return math.prod(_count(term, ranges) for ranges in _BRACKETS.findall(term))


def _count(term: str, ranges: str) -> int:
    check_count(_SHORTENED.repr(term), ranges.count(",") + 1, MOST_HOSTS, "hosts")
    count = 0
    for text in ranges.split(","):
        if not (found := _RANGE.fullmatch(text)) or int(found[2] or found[1]) < int(found[1]):
            raise _malformed(term, f"{_SHORTENED.repr(text)} is not a number or a rising range")
        count += len(range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)))
    return count


def _names(term: str) -> list[str]:
    from ClusterShell.NodeSet import NodeSet, NodeSetException
    from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError

    try:
        return list(NodeSet(term))
    # ClusterShell asserts that a range spans less than a billion.
    except (NodeSetException, GroupResolverError, GroupSourceError, AssertionError) as error:
        raise _malformed(term, str(error)[:200]) from None


def _malformed(text: str, why: str) -> BadInput:
    return BadInput(f"{_SHORTENED.repr(text)} is not a node set, such as node[001-128]: {why}")
