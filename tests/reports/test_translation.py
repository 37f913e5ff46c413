import json
import re

import pytest
from catalogue import read_catalogue

from pytest_gpuaccept.core.messages import Message, join, msg, with_asides
from pytest_gpuaccept.core.record_file import decode_run, encode_run
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.reports.pages import HtmlReport, markdown
from pytest_gpuaccept.reports.translation import lookup, translator
from records import accepted_run, set_value
from running import english_left

chinese = translator("zh")
TOO_SLOW = msg(
    "{metric} is {value:unit}, below the minimum of {min:unit}", metric="gemm.fp16", value=412, min=575, unit="TFLOPS"
)
HIGHEST = "Highest {reading} during the load"


def slow_run():
    return evaluate(set_value(accepted_run(), "gemm.bf16", 512.4))


def both_reports(run, folder):
    page = HtmlReport(run, "zh", folder).page(folder / "report.html")
    return re.sub(r"<style.*?</style>|<[^>]*>", "\n", page, flags=re.DOTALL), markdown(run, "zh").replace("\\`", "`")


def test_english_is_recognised_among_names_and_commands():
    assert english_left("gpu3：look at the fans，`docker run it now`，torch 和 nccl-tests") == ["look at the fans"]


def test_the_catalogue_has_no_english_prose_and_no_latin_full_stop():
    texts = [re.sub(r"\{.*?\}", "0", entry.string) for entry in read_catalogue("zh") if entry.id]
    assert [text for text in texts if english_left(text) or re.search(r"\.( |$)", text)] == []


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            with_asides(TOO_SLOW, msg("{of_peak:.0f}% of peak", of_peak=41.7), msg("a provisional limit")),
            "gemm.fp16 为 412 TFLOPS，低于下限 575 TFLOPS（峰值的 42%；限值为暂定）",
        ),
        (join([msg("Replace the card."), msg("Reseat the card.")], "sentences"), "请换卡。请重新插拔该卡。"),
        (
            join(["The fan is loud.", msg("Replace the card."), "Call us."], "sentences"),
            "The fan is loud. 请换卡。Call us.",
        ),
        (join(["gpu2", "gpu3"]), "gpu2、gpu3"),
        (msg(HIGHEST, reading=msg("core clock")), "负载期间的最高核心频率"),
        (msg(HIGHEST, reading=msg("GPU utilisation")), "负载期间的最高 GPU 利用率"),
        (
            msg("waived: {scope}", scope="机房 甲 {scope} Replace the card."),
            "已豁免：机房 甲 {scope} Replace the card.",
        ),
        (msg("{card} is from a newer version", card="gpu3"), "gpu3 is from a newer version"),
    ],
)
def test_a_message_is_translated_by_its_template(message, expected):
    assert chinese(message) == expected
    assert translator("en")(message) == message


@pytest.mark.parametrize("text", ["", " \n\n", "Replace the card.", "{} {0} {name} {{ } \\1 (", "机房 3 号 机柜。 "])
def test_text_with_no_template_is_unchanged(text):
    assert chinese(text) == chinese(Message(text)) == text


def test_a_fixed_text_is_looked_up_whole():
    assert list(map(lookup("zh"), ["the datasheet", "the datasheet, page 3", ""])) == [
        "产品规格书",
        "the datasheet, page 3",
        "",
    ]


def test_a_saved_record_gives_the_same_chinese(tmp_path):
    run = slow_run()
    reports = both_reports(run, tmp_path)
    assert both_reports(decode_run(encode_run(run)), tmp_path) == reports
    for report in reports:
        assert "gemm.bf16 为 512.4 TFLOPS，低于下限 600 TFLOPS" in report


def test_a_record_with_no_templates_shows_its_sentences_in_english(tmp_path):
    run = slow_run()
    table = json.loads(encode_run(run))
    del table["messages"]
    for report in both_reports(decode_run(json.dumps(table)), tmp_path):
        assert "拒收 (REJECTED)" in report
        assert "gemm.bf16 is 512.4 TFLOPS, below the minimum of 600 TFLOPS" in report
        assert run.causes[0].remedy in report


def test_only_a_profiles_notes_are_looked_up_by_their_text(tmp_path):
    run = slow_run()
    run.profile.notes.append("the datasheet")
    run.notes = [Message("the datasheet"), Message("Replace the card.")]
    assert "- 产品规格书\n- Replace the card.\n" in markdown(run, "zh")
