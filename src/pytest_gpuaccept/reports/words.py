"""The reports' own words in each language."""

from collections.abc import Callable

_CHINESE = {
    "GPU acceptance": "GPU 验收",
    "REJECTED": "拒收 (REJECTED)",
    "INCOMPLETE": "证据不足 (INCOMPLETE)",
    "PARTIAL": "部分通过 (PARTIAL)",
    "ACCEPTED": "验收通过 (ACCEPTED)",
    "Host": "主机",
    "Profile": "验收配置",
    "Level": "级别",
    "Started": "开始时间",
    "Causes": "原因",
    "Not covered": "未覆盖的内容",
    "Warnings": "警告",
    "Overrides": "临时修改的配置",
    "Notes": "说明",
    "Cards": "显卡",
    "Card": "显卡",
    "Model": "型号",
    "Memory": "显存",
    "Bus id": "总线地址",
    "Slot": "插槽",
    "Serial": "序列号",
    "Software": "软件",
    "Measurements": "测量结果",
    "Every measurement": "全部测量值",
    "Skipped": "已跳过",
    "Metric": "指标",
    "Subject": "对象",
    "Measured": "实测值",
    "Limit": "限值",
    "Of peak": "峰值占比",
    "Outcome": "结果",
    "passed": "通过",
    "failed": "未通过",
    "warned": "警告",
    "recorded": "仅记录",
    "unknown": "未知",
    "provisional": "暂定",
    "Power, temperature and utilisation": "功耗、温度与利用率",
    "Means over the cards; in brackets, the highest that any card reached.": (
        "各卡的平均值；括号内为任一张卡达到的最大值。"
    ),
    "Load": "负载",
    "idle": "空闲",
    "Power, W": "功耗 (W)",
    "Between cards, W": "卡间功耗差 (W)",
    "All cards, W": "全部卡总功耗 (W)",
    "Edge, °C": "边缘温度 (°C)",
    "Junction, °C": "结温 (°C)",
    "Memory, °C": "显存温度 (°C)",
    "Clock, MHz": "核心频率 (MHz)",
    "Memory clock, MHz": "显存频率 (MHz)",
    "GPU busy, %": "GPU 利用率 (%)",
    "Memory busy, %": "显存带宽利用率 (%)",
}


def translator(language: str) -> Callable[[str], str]:
    return (lambda word: _CHINESE.get(word, word)) if language == "zh" else str
