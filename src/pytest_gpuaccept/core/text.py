"""Decode a file or a program's output as people save it, and make any text safe to show."""

import re

# "Müller" in Latin-1 is valid GBK and all GBK is valid Latin-1, and the library cannot tell them apart from a word or
# two. Every common Chinese character is such a pair of bytes; an accent, "öß" or a degree sign is not.
_MULTIBYTE = re.compile(rb"[\x81-\x9f\xa1-\xde][\x80-\xff]")
# Control characters, those that would turn the rest of a line round, and what is no character at all.
UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]"
)


def decode_text(raw: bytes, errors: str = "strict") -> str:
    """Line ends become plain, and so do the no-break spaces of text copied from a web page."""
    # Here, since every worker imports this module, and hardly any decodes.
    from charset_normalizer import from_bytes

    encodings = ["utf_8", "utf_16", "gb18030" if _MULTIBYTE.search(raw) else "cp1252"]
    # No sample is scored: colour codes, tables or a lone °C would score as garbage, and valid UTF-8 would lose.
    best = from_bytes(raw, steps=1, chunk_size=0, cp_isolation=encodings, preemptive_behaviour=False).best()
    text = raw.decode("utf-8-sig", errors) if best is None else str(best)
    return re.sub(r"\r+\n?", "\n", text).replace("\xa0", " ")


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text)
