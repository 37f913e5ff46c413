"""Short texts are where a guess at the encoding goes wrong, and most profiles and tool output are nearly all ASCII."""

import pytest

from pytest_gpuaccept.core.text import decode_text
from pytest_gpuaccept.profiles.files import SHIPPED

CHINESE = [
    "验收", "海光", "四卡", "测试", "机房", "张三", "北京", "显卡", "正常", "失败", "曙光", "合同", "一号", "卡",
    "風扇", "驗收", "測試", "李喆", "陳堃", "gpu卡", "Z100加速卡", "GPU0温度", "显存16GB", "85℃", "温度85°C",
    "验收（A组）", "第三机房，二号机柜", "权限不够", "没有那个文件或目录",
]  # fmt: skip
WESTERN = [
    "Müller", "85 °C", "85°C", "°C", "Prüfstände", "Größe", "Grüße", "Überprüfung", "Jürgen Köhler", "für", "Århus",
    "café", "été", "Température élevée", "© 2026 Société Générale", "São Paulo", "España", "5 µs", "±2 %", "2 × 8",
    "“quoted” – 5 €", "Müller, 85 °C",
]  # fmt: skip
TERMINAL = [
    "", "plain", "\x1b[31m85°C\x1b[0m", "\x1b[0m\x1b[32m✔\x1b[0m", "┌──┬──┐\n│ 0│85°C│\n└──┴──┘", "═" * 80, "→",
    "█████░░░ 60%", "\x1b[1m┃\x1b[0m 温度", "ошибка", "テスト", "🔥", "log\x00\x00°", "coding: cp1252 ü",
]  # fmt: skip
LONG = (SHIPPED / "z100.toml").read_bytes().decode("ascii", "ignore")
SURROUNDINGS = [
    ("", ""),
    ('extends = "z100"\ndescription = "', '"\n'),
    ("# ", f"\n{LONG}"),
    (f"{LONG}# ", f"\n{LONG}"),
    ("====== System Management Interface ======\nDCU  Temp   AvgPwr\n0    51.0c  25.0W  ", "\n" + "=" * 41),
    ("\x1b[1;32mPASS\x1b[0m ", "\n"),
]
ANY = CHINESE + WESTERN + TERMINAL


@pytest.mark.parametrize(
    ("encoding", "mark", "words"),
    [
        ("utf-8", "", ANY),
        ("utf-8", "\ufeff", ANY),
        ("utf-16-le", "\ufeff", ANY),
        ("utf-16-be", "\ufeff", ANY),
        ("gbk", "", CHINESE),
        ("cp1252", "", WESTERN),
    ],
    ids=["utf-8", "utf-8 with a BOM", "utf-16-le", "utf-16-be", "gbk", "latin-1"],
)
def test_text_reads_as_it_was_written(encoding, mark, words):
    for before, after in SURROUNDINGS:
        texts = {word: before + word + after for word in words}
        assert [word for word, text in texts.items() if decode_text((mark + text).encode(encoding)) != text] == []


def test_any_common_chinese_character_is_enough():
    characters = (bytes([lead, trail]) for lead in range(0xB0, 0xD7) for trail in range(0xA1, 0xFF, 7))
    profiles = [b'description = "\xd1\xe9' + character + b'"' for character in characters]
    assert [raw for raw in profiles if decode_text(raw) != raw.decode("gbk")] == []


def test_output_that_was_cut_inside_a_character_loses_only_that_character():
    assert decode_text("85 °C ─ 温度".encode()[:-1], errors="replace") == "85 °C ─ 温\ufffd"


def test_bytes_that_are_no_text_are_refused():
    with pytest.raises(UnicodeError):
        decode_text(b"\x81\xff")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_line_ends_and_no_break_spaces_become_plain(encoding):
    assert decode_text("a\r\nb\rc\r\r\n85\xa0°C".encode(encoding)) == "a\nb\nc\n85 °C"
