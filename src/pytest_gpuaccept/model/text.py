"""Decode a text file as people save it."""

import codecs
import re
from contextlib import suppress


def decode_text(raw: bytes, errors: str = "strict") -> str:
    """Line ends become plain, and so do the no-break spaces of text copied from a web page."""
    return re.sub(r"\r+\n?", "\n", _decode(raw, errors)).replace("\xa0", " ")


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def _decode(raw: bytes, errors: str) -> str:
    # Windows saves "Unicode" as UTF-16 and, in China, "ANSI" as GBK.
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", errors)
    for encoding in ("utf-8-sig", "gb18030"):
        with suppress(UnicodeError):
            return raw.decode(encoding)
    return raw.decode("utf-8-sig", errors)
