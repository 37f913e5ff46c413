"""Escape text from a profile, a device or a tool."""

import re

# Control characters, those that XML forbids, and those that would turn the rest of a line round.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# Markup within a line; what starts a block; and what makes a link of an address.
_MARKDOWN = re.compile(r"[\\`*\[\]<|&~$]|(?<!\w)_|_(?!\w)|(?<!\d)>|^[#+=>-](?!$|\d)|(?<=\w):(?=//)|(?<=www)\.")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def markdown_text(value: object) -> str:
    one_line = " ".join(printable(str(value)).split())
    signs = one_line.replace("<= ", "≤ ").replace(">= ", "≥ ")
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", _MARKDOWN.sub(r"\\\g<0>", signs))
