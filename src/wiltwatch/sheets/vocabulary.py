"""The Chinese for the words that the report, the review page and the crew pack share."""

from typing import Literal

Language = Literal["en", "zh"]

WAYPOINT_PREFIX = "T"
"""Tells a tree's id from the plain numbers that a receiver gives to new waypoints."""
CREW_RESULTS = ("found", "not found", "sampled", "felled")

CHINESE = {
    # Kinds of event, and their states
    "review": "审核",
    "accepted": "已确认",
    "rejected": "已排除",
    "field": "现场",
    "found": "已找到",
    "not found": "未找到",
    "sampled": "已取样",
    "felled": "已伐除",
    "still standing": "报伐仍在",
    "seen again": "未找到但再次检出",
    "lab": "检测",
    "positive": "阳性",
    "negative": "阴性",
    "change": "变化",
    "new": "新增",
    "unchanged": "无变化",
    "progressed": "加重",
    "gone": "消失",
    "not flown": "未航拍",
    "not judged": "未判读",
    "missed": "本期漏检",
    # Statuses and stages
    "to visit": "待处理",
    "look-alike": "易混淆地物",
    "low score": "置信度低",
    "stage": "阶段",
    "fading": "褪绿",
    "red": "红褐",
    "grey": "灰枯",
    # Usual class names
    "discoloured": "变色木",
    "dead": "枯死木",
    "infected": "染病木",
    "diseased": "染病",
    "healthy": "健康木",
    "early": "早期",
    "middle": "中期",
    "late": "晚期",
    # Headings
    "id": "编号",
    "tree": "树木",
    "trees": "株数",
    "class": "类别",
    "score": "置信度",
    "longitude": "经度",
    "latitude": "纬度",
    "east": "东坐标",
    "north": "北坐标",
    "crown (m)": "冠幅（米）",
    "area": "区域",
    "areas": "区域",
    "outside the areas": "区域以外",
    "hectares": "公顷",
    "imaged": "航拍覆盖",
    "trees per imaged hectare": "每航拍公顷株数",
    "visited": "已核查",
    "confirmed": "核实",
    "extra": "补录",
    "accuracy": "现场核实准确率",
    "crew": "小组",
    "order": "顺序",
    "waypoint": "航点",
    "result": "核查结果",
    "date": "日期",
    "note": "备注",
    "status": "现状",
    "spread": "扩散",
    "zones": "作业区",
    "felling zone": "伐除区",
    "buffer zone": "缓冲区",
    "radius (m)": "半径（米）",
    "total": "合计",
    "list": "清单",
    "pack": "任务包",
    "earlier trees": "上期株数",
    "searched": "已判读",
    "so far": "已有记录",
    "patch": "斑块",
    "patches": "斑块数",
    "suspect hectares": "疑似面积（公顷）",
    "diseased share": "染病比例",
    "own label": "自编号",
    "verdict": "判定",
    "not imaged": "无影像",
    "no crown": "未见树冠",
    # The compass
    "N": "北",
    "NE": "东北",
    "E": "东",
    "SE": "东南",
    "S": "南",
    "SW": "西南",
    "W": "西",
    "NW": "西北",
}
_IN_CRS_NAMES = {
    "3-degree ": "3度带",
    "Gauss-Kruger": "高斯-克吕格",
    " CM ": " 中央经线 ",
    " zone ": " 带号 ",
}


def say(word: str, language: Language) -> str:
    """Return a word in one language. One that is not known, such as a user's class, stays."""
    return CHINESE.get(word, word) if language == "zh" else word


def crs_in_chinese(name: str) -> str:
    """Return the name of a Gauss-Krüger or UTM grid with its English words in Chinese."""
    for english, chinese in _IN_CRS_NAMES.items():
        name = name.replace(english, chinese)
    return name


def both(word: str) -> str:
    """Return the English followed by the Chinese."""
    return f"{word} {CHINESE[word]}" if word in CHINESE else word
