import json
import pickle

import pytest

from pytest_gpuaccept.core.findings import Problem
from pytest_gpuaccept.core.messages import Action, Message, advise, join, msg, with_asides
from pytest_gpuaccept.core.record_file import decode_run, encode_run
from pytest_gpuaccept.core.subjects import HOST, Subject
from pytest_gpuaccept.evaluation.verdict import evaluate, with_problem
from records import accepted_run

GERMAN = {"{card} is at x{width}": "x{width} hat {card}", "Reseat it.": "Neu stecken.", " or ": " oder "}


def german(message):
    return message.translated(lambda template: GERMAN.get(template, template))


@pytest.mark.parametrize(
    ("message", "english"),
    [
        (msg("{value}", value=712.3456), "712.3"),
        (msg("{value:.0f}%", value=52.4), "52%"),
        (msg("{value:unit}", value=3.0, unit="W"), "3 W"),
        (msg("{value:unit}", value=3.0, unit=""), "3"),
        (msg("{cards:or}", cards=["gpu0", "gpu1"]), "gpu0 or gpu1"),
        (msg("{error:line}", error="it failed.\nTraceback"), "it failed"),
        (with_asides("slow", "", "a", "b"), "slow (a; b)"),
        (with_asides("slow", ""), "slow"),
        (join([]), ""),
        (msg("{value}", value=float("inf")), "inf"),
    ],
)
def test_a_message_reads_as_its_english(message, english):
    assert message == english


def test_a_tools_words_are_never_a_template():
    message = msg("{error} on {card}", error="{card} {0.__class__} Reseat it.", card="gpu0")
    assert german(message) == "{card} {0.__class__} Reseat it. on gpu0"
    assert german(Message("Reseat it.")) == "Reseat it."


def test_a_saved_template_cannot_ask_for_any_format():
    assert msg("{value:999999999d} {value.real}", value=1) == "1 {value.real}"


def problem():
    narrow = msg("{card} is at x{width}", card="gpu0", width=8)
    return Problem("hardware", "narrow", join([narrow, "a tool's words"], "or"), advise(Action.RESEAT, "Reseat it."))


@pytest.mark.parametrize(
    "crossing",
    [
        lambda one: pickle.loads(pickle.dumps(one)),
        lambda one: decode_run(encode_run(with_problem(accepted_run(), one))).cases[-1].problems[0],
    ],
    ids=["from a worker", "through the record"],
)
def test_a_problem_keeps_its_data(crossing):
    crossed = crossing(problem())
    assert (crossed.code, crossed.params, crossed.action) == ("narrow", {"card": "gpu0", "width": 8}, Action.RESEAT)
    assert (german(crossed.message), german(crossed.remedy)) == ("x8 hat gpu0 oder a tool's words", "Neu stecken.")


def test_the_record_has_the_english_beside_the_data():
    (cause,) = json.loads(encode_run(evaluate(with_problem(accepted_run(), problem()))))["causes"]
    assert cause["text"] == "host: gpu0 is at x8 or a tool's words. Reseat it."
    assert (cause["code"], cause["params"]["width"], cause["action"]) == ("narrow", 8, "reseat")


def test_subjects():
    pair = Subject.of_pair("gpu0", "gpu13")
    assert (pair, pair.pair, pair.reversed(), pair.is_card) == ("gpu0>gpu13", ("gpu0", "gpu13"), "gpu13>gpu0", False)
    assert pair.renamed({"gpu0": "gpu7"}) == "gpu7>gpu13"
    assert Subject("cpu1").is_card
    for other in (HOST, Subject("mlx5_0:1"), Subject("gpus"), Subject("a>b")):
        assert (other.cards, other.reversed(), other.renamed({"a": "c"})) == ((), other, other)
