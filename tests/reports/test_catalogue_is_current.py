"""Every message can be translated, and is. `python tests/reports/catalogue.py` updates the catalogues."""

import ast
import gettext
import re
import shutil

import catalogue as command
import pytest
from catalogue import TRANSLATED, marked_calls, messages, modules, needing_work, read_catalogue, template_of

from pytest_gpuaccept.reports.translation import DOMAIN, LOCALES

# These pass on a template that was a literal elsewhere.
PASS_TEMPLATES_ON = ("core/messages.py", "core/record_file.py")
each_language = pytest.mark.parametrize("language", TRANSLATED)


def placeholders(template):
    return set(re.findall(r"\{.*?\}", template))


def parameters(call, module):
    """Those of a `**name` are looked for among the keys that the file writes into any dict."""
    keys = []
    for node in ast.walk(module) if any(keyword.arg is None for keyword in call.keywords) else ():
        if isinstance(node, ast.Dict):
            keys += node.keys
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            keys.append(node.slice)
    return {keyword.arg for keyword in call.keywords} | {key.value for key in keys if isinstance(key, ast.Constant)}


def mistakes_in(module):
    """A parameter that the template does not show is no mistake: programs read it from the record."""
    for call in marked_calls(module):
        if not isinstance(template := template_of(call), str):
            yield f"{call.lineno}: the template is not a literal"
        elif call.func.id != "N_":
            wanted = {*re.findall(r"\{(\w*)", template), *re.findall(r":(unit)\}", template)}
            yield from (f"{call.lineno}: no value for '{name}'" for name in wanted - parameters(call, module))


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
        ('params = {"card": card}; msg("{card} is hot", **params)', True),
        ('params = {"gpu": card}; msg("{card} is hot", **params)', False),
        ('msg("{} is hot", card=card)', False),
        ("N_(text)", False),
    ],
)
def test_a_mistaken_call_is_recognised(source, is_sound):
    assert any(mistakes_in(ast.parse(source))) != is_sound


def test_each_template_is_a_literal_with_a_value_for_each_placeholder():
    checked = {path: module for path, module in modules().items() if path not in PASS_TEMPLATES_ON}
    assert [f"{path}:{mistake}" for path, module in checked.items() for mistake in mistakes_in(module)] == []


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


def test_the_command_marks_a_reworded_message_adds_a_new_one_and_drops_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "LOCALES", shutil.copytree(LOCALES, tmp_path / "locale"))
    monkeypatch.setattr(command, "messages", lambda: {"Signatures", "Raw evidence:", "zzz"})
    assert sorted(needing_work(command.update("zh"))) == ["Raw evidence:", "zzz"]
    saved = {entry.id: entry.string for entry in read_catalogue("zh") if entry.id}
    assert saved == {"Signatures": "签字确认", "Raw evidence:": "原始证据", "zzz": ""}
    compiled = gettext.translation(DOMAIN, tmp_path / "locale", ["zh"])
    assert list(map(compiled.gettext, saved)) == ["Raw evidence:", "签字确认", "zzz"]
