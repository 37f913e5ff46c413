import ast
import re
from collections import Counter
from pathlib import Path

import pytest

from pytest_gpuaccept.model.catalogue import METRICS
from pytest_gpuaccept.model.facts import FACTS
from pytest_gpuaccept.core.names import GROUPS
from pytest_gpuaccept.profiles.files import SHIPPED, read_table, shipped_names
from pytest_gpuaccept.reports import words
from running import english_left

REPORTS = Path(words.__file__).parent
TABLES = {file.stem: read_table(file) for file in (REPORTS / "chinese").glob("*.toml")}
HOLE = re.compile(r"\{(?:name|number)?\}")

chinese = words.translator("zh")


def untranslated(texts):
    # Names and figures alone, such as "ECC" or "NVIDIA T4, 16 GB, 70 W", are the same in both languages.
    said = {chinese(text) for text in texts if re.search(r"\b[A-Z]?[a-z]{2,}\b", text.replace("Instinct", ""))}
    return sorted(text for text in said if english_left(text) or not re.search("[\u4e00-\u9fff]", text))


def sources_in(value):
    if isinstance(value, dict) and "source" in value:
        yield value["source"]
    elif isinstance(value, dict | list):
        for one in value.values() if isinstance(value, dict) else value:
            yield from sources_in(one)


def test_english_is_told_from_names_and_commands():
    assert english_left("gpu3：look at the fans，`docker run it now`，torch 和 nccl-tests") == ["look at the fans"]


def test_every_metric():
    assert untranslated(text for metric in METRICS.values() for text in (metric.meaning, metric.advice)) == []


def test_every_fact():
    texts = (text for fact in FACTS.values() for text in (fact.meaning, fact.remedy, fact.remedy_elsewhere))
    assert untranslated(text.format(index=3) for text in texts) == []


@pytest.mark.parametrize("name", shipped_names())
def test_every_shipped_profile(name):
    table = read_table(SHIPPED / f"{name}.toml")
    assert untranslated([table["description"], *table.get("notes", []), *sources_in(table.get("limits"))]) == []


@pytest.mark.parametrize(
    ("english", "expected"),
    [
        (
            "gpu3 (0000:9d:00.0): gemm.fp16 is 412 TFLOPS, below the minimum of 575 TFLOPS "
            "(42% of peak; the other cards: 644 to 671; a provisional limit)\n"
            "  The clock held 830 MHz at 697 W and 66 °C. Look at cooling and the power supply.",
            "gpu3 (0000:9d:00.0)：gemm.fp16 为 412 TFLOPS，低于下限 575 TFLOPS"
            "（峰值的 42%；其他卡：644～671；限值为暂定）\n"
            "  频率维持在 830 MHz，功耗 697 W，温度 66 °C。请检查散热和供电。",
        ),
        (
            "gpu3's clock held 830 MHz under thermal slowdown at 88 °C, which explains these 2 failures. "
            "Look at the airflow to this slot.",
            "gpu3 过热降频，温度达 88 °C，频率维持在 830 MHz，由此导致 2 项检查未通过。请检查该插槽的风道。",
        ),
        (
            "gpu2, gpu3: the NVIDIA driver cannot be used (NVML: A mismatch. See (1).), "
            "which explains these 26 failures. Run `nvidia-smi -i 3 -mig 0`.",
            "gpu2、gpu3：NVIDIA 驱动不可用（NVML: A mismatch. See (1).），"
            "由此导致 26 项检查未通过。请执行 `nvidia-smi -i 3 -mig 0`。",
        ),
        (
            "gpu3 logged Xid 79, fallen off the bus, at 0000:9d:00.0, 2 times; Xid 999",
            "gpu3 在内核日志中报错：Xid 79，掉卡，位于 0000:9d:00.0，共 2 次；Xid 999",
        ),
        (
            "gpu0: the worker was ended by signal 9 (Killed) during its start-up; the card was not loaded again",
            "gpu0：工作进程在启动期间被信号 9 终止（Killed）；此后未再对该卡施加负载",
        ),
        (
            "not required, and cannot run: no evidence: sysfs has no sensors for this card, "
            "and rocm-smi exited with status 0 and told of no card (no output), and hy-smi is not installed",
            "非必测项，且无法运行：缺少证据：sysfs 中没有该卡的传感器，"
            "且 rocm-smi 退出（退出码 0），且未报告任何显卡（无输出）；未安装 hy-smi",
        ),
        ("does not apply: gfx906 has no fp8 arithmetic", "不适用：gfx906 不支持 fp8 运算"),
        ("deselected cases: 3 of host, 7 of nccl", "未选中的用例：host 组 3 个，nccl 组 7 个"),
        ("the check raised KeyError: '{0}' in {} (see above)", "检查项抛出异常 KeyError: '{0}' in {} (see above)"),
        ("The fan is loud. Replace the card. Call us.", "The fan is loud. 请换卡。Call us."),
    ],
)
def test_whole_sentences(english, expected):
    assert chinese(english) == expected
    assert words.translator("en")(english) == english


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n\n",
        "gemm.fp16",
        "/dev/shm",
        "gpu3 (0000:9d:00.0)",
        "gpu3: the fan is loud (3 of 4; it rattles, at times). Look at the fan.",
        "RuntimeError: CUDA error: device is busy or unavailable.\r\n  Try again. ",
        "nobody logged in",
        "pass or fail",
        "Run `make` and then `make install`.",
        "`Replace the card. Reseat the card.`",
        "{} {0} {name} {{ } \\1 (",
        "机房 3 号机柜。",
    ],
)
def test_unknown_text_is_unchanged(text):
    assert chinese(text) == text


@pytest.mark.parametrize(
    "piece", ["(", "(a) ", "`", "a, ", "a: ", "1", "1 of 1x", "x is ", "no evidence: ", "the worker during ", ". "]
)
@pytest.mark.parametrize("length", [990, 50_000])
def test_long_text_is_carried_to_its_end(piece, length):
    """Each piece invites deep recursion, or backtracking without end."""
    assert "§" in chinese(piece * (length // len(piece)) + "§")


def test_each_value_uses_the_placeholders_of_its_key():
    for table in TABLES.values():
        for key, value in table.items():
            wanted = [f"{{{number}}}" for number in range(len(HOLE.findall(key)))]
            assert sorted(re.findall(r"\{.*?\}", value)) == wanted, key


def test_no_key_is_in_two_files():
    counts = Counter(key for table in TABLES.values() for key in table)
    assert [key for key, count in counts.items() if count > 1] == []


# Words that the source puts into a sentence from elsewhere, so that they and their neighbours stand apart in it.
INSERTED = (
    *("below the minimum", "above the maximum", "was interrupted", "did not finish", "hidden from this process"),
    *("left out by --hw-gpus", "is slow", "changes data", "has no peer access", "fails ", "the summed"),
    *("exited with status ", "gave no answer for ", "did not run to its end", "was ended by signal "),
    *("stopped answering", "no answer for ", " is not installed", "at the bridge ", " at ", " and ", " or "),
)
# Likewise, but with no literal of their own to look for.
JOINTS = (
    r"power limit|application clock|(?:none|cards?)(?= found| expected)|(?<=lists )no|bits? "
    r"|rank $|'s(?= element)|^gpu$|XID"
    rf"|(?:un)?corrected(?=,)|(?<=of )(?:{'|'.join(GROUPS)}|site)$|(?<=package )|(?<=evidence/)|[,;:()`'/\[\]=]"
)


def test_every_message_is_still_in_the_source():
    """A message that is reworded would otherwise fall back to English, and nobody would know."""
    files = [file for file in REPORTS.parent.rglob("*.py") if file != Path(words.__file__)]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8"))))
    source = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    joints = re.compile(f"({'|'.join(INSERTED)})|{JOINTS}")

    def is_there(literal):
        return literal in source or all(part.strip() in source for part in joints.split(literal) if part)

    assert [key for key in TABLES["messages"] if not all(map(is_there, HOLE.split(key)))] == []
