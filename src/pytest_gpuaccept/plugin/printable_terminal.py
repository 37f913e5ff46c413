"""Keep control characters out of all that pytest prints: ids, failures, captured output, warnings and summaries."""

import re

import pytest

from pytest_gpuaccept.core.text import printable, without_colours

# pytest styles some text long before it writes it. Meanwhile two noncharacters stand for its own controls.
_ESCAPE, _RETURN = "\ufdd0", "\ufdd1"
_OWN = re.compile(rf"({_ESCAPE}\[(?:[0-7]|\d{{2,3}})m|^{_RETURN})")
_RESTORED = str.maketrans(_ESCAPE + _RETURN, "\x1b\r")


class _Written(str):
    """On its way out, where a style needs no stand-in."""


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    if not (reporter := session.config.pluginmanager.get_plugin("terminalreporter")):
        return
    writer = session.config.get_terminal_writer()
    plain_write, plain_markup = writer.write, writer.markup

    def write(text: str, **styles: bool) -> None:
        parts = _OWN.split(text)
        parts[::2] = (printable(without_colours(part)) for part in parts[::2])
        parts[1::2] = (part.translate(_RESTORED) for part in parts[1::2])
        plain_write(_Written("".join(parts)), **styles)

    def markup(text: str, **styles: bool) -> str:
        if isinstance(text, _Written):
            return plain_markup(text, **styles)
        return plain_markup("{}", **styles).replace("\x1b", _ESCAPE).format(text)

    def rewrite(line: str, *, erase: bool = False, **styles: bool) -> None:
        writer.write(_RETURN + str(line).ljust(erase * (writer.fullwidth - 1)), **styles)

    vars(writer).update(write=write, markup=markup)
    vars(reporter).update(rewrite=rewrite)
