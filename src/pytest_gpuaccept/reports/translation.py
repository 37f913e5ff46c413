"""Put a report's finished English into its language, so that the record stays the same in every language.

chinese/*.toml map English to Chinese. In a key, `{}` is any text, which is translated in turn. A key with few words
of its own would catch a tool's output with that, and so takes `{name}` (one word) or `{number}` (a number or a range,
with its unit). A value takes them all by position, as `{0}` and `{1}`. What no key covers stays as it is.
"""

import re
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_NUMBER = r"-?\d[^\s,;]*(?: to -?\d[^\s,;]*)?(?: (?:[A-Z°%][^\s,;]*|[mun]?s|million|\w+/s))?"
_HOLES = {"{}": "(.+?)", "{name}": r"(\S+)", "{number}": f"({_NUMBER})"}
_HOLE = re.compile(r"(\{(?:name|number)?\})")
_ENCLOSED = re.compile(r"`[^`]*`|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_SUBJECT = re.compile(r"((?:[a-z\d][\w.:>/-]*, )*[a-z\d][\w.:>/-]*(?: \([\w.:]+\))?): (.+)")
_TAIL = re.compile(r"(.+), (which explains these \d+ failures)")
# No sentence of ours is so long, asides apart, and the bound keeps backtracking and recursion small.
_LONGEST = 1000


def translator(language: str) -> Callable[[str], str]:
    return _chinese if language == "zh" else str


@cache
def _table() -> dict[str, str]:
    files = sorted((Path(__file__).parent / "chinese").glob("*.toml"))
    return {key: value for file in files for key, value in tomllib.loads(file.read_text("utf-8")).items()}


@cache
def _patterns() -> list[tuple[str, re.Pattern[str], str]]:
    """Each with its longest literal, which rules most texts out far sooner than the pattern does."""
    keys = sorted(filter(_HOLE.search, _table()), key=lambda key: -len(_HOLE.sub("", key)))
    return [(max(_HOLE.split(key)[::2], key=len), _compile(key), key) for key in keys]


def _compile(key: str) -> re.Pattern[str]:
    source = "".join(_HOLES.get(piece) or re.escape(piece) for piece in _HOLE.split(key))
    # One command must not stretch from the first of two to the second.
    return re.compile(source.replace("`(.+?)`", "`([^`]+)`"))


@lru_cache(maxsize=1 << 14)
def _chinese(text: str) -> str:
    return re.sub(r"\S.*", lambda line: _sentences(line[0]), text)


def _sentences(line: str) -> str:
    *whole, last = _split(line, ". ")
    said = [f"{known}。" if (known := _sentence(one)) else f"{one}. " for one in whole]
    known = _sentence(last.removesuffix("."))
    return "".join(said) + (known + "。" * last.endswith(".") if known else last)


def _sentence(text: str) -> str | None:
    if (tail := _TAIL.fullmatch(text)) and (known := _known(tail[2])):
        return f"{_phrase(tail[1]) or tail[1]}，{known}"
    return _phrase(text)


def _phrase(text: str) -> str | None:
    if text in _table():
        return _table()[text]
    subject = ""
    while (found := _SUBJECT.fullmatch(text[len(subject) :])) and len(subject) < _LONGEST:
        subject += f"{found[1]}: "
    if subject and (known := _with_aside(text[len(subject) :])):
        return subject.replace(": ", "：").replace(", ", "、") + known
    return _with_aside(text)


def _with_aside(text: str) -> str | None:
    *before, last = _split(text, " ")
    head = " ".join(before)
    if text not in _table() and last[:1] == "(" and _ENCLOSED.fullmatch(last) and (known := _known(head)):
        parts = _split(last[1:-1], "; ")
        said = [_phrase(part) or part for part in parts]
        # After a tool's own words, which a quantity is not, the brackets are the tool's too.
        ending = " ".join(before[-2:])
        foreign = said == parts and known.endswith(ending) and not ending[:1].isdigit()
        return f"{known} {last}" if foreign else f"{known}（{'；'.join(said)}）"
    return _known(text)


@lru_cache(maxsize=1 << 14)
def _known(text: str) -> str | None:
    if text in _table() or len(text) > _LONGEST:
        return _table().get(text)
    for literal, pattern, key in _patterns():
        if literal in text and (found := pattern.fullmatch(text)):
            return _fill(key, found.groups())
    # A list counts only if all of it is known: one familiar word does not make a tool's output ours.
    for separator, chinese in (("; ", "；"), (", ", "，")):
        if len(parts := _split(text, separator)) > 1:
            said = list(filter(None, map(_phrase, parts)))
            return chinese.join(said) if len(said) == len(parts) else None
    return None


def _fill(key: str, caught: tuple[str, ...]) -> str:
    holes = zip(_HOLE.findall(key), caught, strict=True)
    said = [_phrase(text) or text if hole == "{}" else text.replace(" to ", "～") for hole, text in holes]

    def put(place: re.Match[str]) -> str:
        # The spaces round a placeholder are for Latin text; Chinese takes none.
        text = said[int(place[2])]
        return place[1] * (text[0] < "\u2e80") + text + place[3] * (text[-1] < "\u2e80")

    return re.sub(r"( ?)\{(\d)\}( ?)", put, _table()[key])


def _split(text: str, separator: str) -> list[str]:
    """Only outside brackets and backticks."""
    parts, start = [], 0
    for piece in _ENCLOSED.sub(lambda enclosed: "_" * len(enclosed[0]), text).split(separator):
        parts.append(text[start : start + len(piece)])
        start += len(piece) + len(separator)
    return parts
