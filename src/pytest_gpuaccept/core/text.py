"""Decode a text file as people save it."""

import re

from charset_normalizer import from_bytes

# What editors on Linux and Windows save, in China and in the West. Among all code pages a short text is a guess.
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]


def decode_text(raw: bytes, errors: str = "strict") -> str:
    """Line ends become plain, and so do the no-break spaces of text copied from a web page."""
    best = from_bytes(raw, cp_isolation=_ENCODINGS).best()
    return re.sub(r"\r+\n?", "\n", str(best) if best else raw.decode("utf-8-sig", errors)).replace("\xa0", " ")


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text)
