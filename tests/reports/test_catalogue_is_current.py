"""Every message can be translated, and is. `python tests/reports/catalogue.py` updates the catalogues."""

import ast
import gettext
import re

import pytest
from catalogue import TRANSLATED, marked_calls, messages, needing_work, read_catalogue, template_of

from pytest_gpuaccept.reports.translation import DOMAIN, LOCALES

# These pass on a template that was a literal elsewhere.
PASS_TEMPLATES_ON = ("core/messages.py", "core/record_file.py")
each_language = pytest.mark.parametrize("language", TRANSLATED)


def placeholders(template):
    return set(re.findall(r"\{.*?\}", template))


def mistake_in(call):
    if not isinstance(template := template_of(call), str):
        return "the template is not a literal"
    wanted, given = set(re.findall(r"\{(\w+)(?::[\w.]+)?\}", template)), {one.arg for one in call.keywords}
    if ":unit}" in template:
        wanted |= {"unit"} | (given & {"digits"})
    if call.func.id != "N_" and given != wanted:
        return f"it takes {sorted(wanted)}, and is given {sorted(map(str, given))}"
    return None


@pytest.mark.parametrize(
    ("source", "is_sound"),
    [
        ('msg("{card} is " "at x{width:g}", card=card, width=8)', True),
        ('advise(Action.RESET, "Reset {card}.", card=card)', True),
        ('msg("{value:unit}", value=1, unit="W", digits=5)', True),
        ('msg("{value:unit}", value=1)', False),
        ('msg(f"{card} is hot")', False),
        ('advise(Action.RESET, "Reset " + card)', False),
        ('msg("{card} is hot", gpu=card)', False),
        ('msg("{card} is hot", **params)', False),
        ('msg("it is hot", card=card)', False),
        ("N_(text)", False),
    ],
)
def test_a_mistaken_call_is_recognised(source, is_sound):
    assert (mistake_in(ast.parse(source, mode="eval").body) is None) == is_sound


def test_each_template_is_a_literal_whose_placeholders_are_the_parameters():
    calls = [(path, call) for path, call in marked_calls() if path not in PASS_TEMPLATES_ON]
    assert [f"{path}:{call.lineno}: {why}" for path, call in calls if (why := mistake_in(call))] == []


def test_messages_are_found_in_code_templates_profiles_and_enumerations():
    assert {"{count} pairs", "Signatures", "{count} more are like it", "the datasheet", "REJECTED"} <= messages()


@each_language
def test_no_message_is_missing_or_obsolete(language):
    catalogue = read_catalogue(language)
    assert {entry.id for entry in catalogue if entry.id} == messages()
    assert not catalogue.obsolete


@each_language
def test_no_message_is_untranslated_or_fuzzy(language):
    assert needing_work(read_catalogue(language)) == []


@each_language
def test_each_translation_has_the_placeholders_of_its_message(language):
    entries = [entry for entry in read_catalogue(language) if entry.id and entry.string]
    assert [entry.id for entry in entries if placeholders(entry.id) != placeholders(entry.string)] == []


@each_language
def test_the_compiled_catalogue_is_current(language):
    # By content, since the header names the version of Babel.
    compiled = gettext.translation(DOMAIN, LOCALES, [language])._catalog
    translated = {entry.id: entry.string for entry in read_catalogue(language) if entry.id and entry.string}
    assert {english: text for english, text in compiled.items() if english} == translated
