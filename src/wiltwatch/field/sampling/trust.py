"""What the report and the crew's sheets say about how far a survey's count can be trusted."""

from typing import NamedTuple

from wiltwatch.field.sampling.plots import all_plots, searched_plots
from wiltwatch.field.sampling.sample import Accuracy
from wiltwatch.store.counts import HECTARE
from wiltwatch.store.survey import Survey


class Caution(NamedTuple):
    """One statement in English and in Chinese."""

    en: str
    zh: str
    grave: bool = False
    """Whether a reader who overlooks it may think that the forest is healthy."""


_UNMEASURED = Caution(
    "How many trees were missed is not measured until a random sample of the ground has been "
    "searched. The true number may be much higher.",
    "在随机样地查漏完成之前，漏检的树木有多少尚未测定，实际株数可能多得多。",
)
_NOTHING_LISTED = Caution(
    "No tree is listed. This does not show that the forest is healthy: the model may have missed "
    "them all.",
    "清单中没有树木。这并不说明林分健康：模型可能全部漏检。",
    grave=True,
)
_NO_IMAGERY = Caution(
    "These trees were imported without their imagery. The hectares are only estimated, from the "
    "outline around them.",
    "这些树木在导入时未附影像。面积仅为按其外轮廓估算的值。",
)
_ALL_SEARCHED = Caution(
    "A person has searched all the ground in the imagery for missed trees.",
    "全部影像范围均已经过人工查漏。",
)


def cautions(survey: Survey, listed: int, sample: Accuracy | None) -> list[Caution]:
    """Return what a reader must know about a list of this many trees, the gravest first."""
    if sample and sample.count:
        found = [_measured(sample)]
    elif _all_searched(survey):
        found = [_ALL_SEARCHED]
    elif listed or len(survey.trees()):  # the list may be empty because its trees were felled
        found = [_UNMEASURED]
    else:
        found = [_NOTHING_LISTED, _UNMEASURED._replace(grave=True)]
    if survey.settings.estimated_coverage:
        found.append(_NO_IMAGERY)
    if hectares := survey.unjudged().area / HECTARE:
        size = f"{hectares:,.1f}" if hectares >= 1 else f"{hectares:.2g}"
        unjudged = Caution(
            f"The model could not judge {size} ha of the imagery, such as autumn or leafless "
            "forest. It lists nothing there.",
            f"有 {size} 公顷影像模型无法判读（如秋色林或落叶林），模型未在其中列出任何结果。",
            grave=True,
        )
        found.append(unjudged)
    return found


def _measured(sample: Accuracy) -> Caution:
    assert sample.count
    value, low, high = (f"{n:,.0f}" for n in vars(sample.count).values())
    english = (
        f"A random sample puts the true number of trees at {value} (95% interval: {low} to {high})."
    )
    chinese = f"据随机抽样估算，实际株数为 {value}（95% 置信区间：{low} 至 {high}）。"
    if sample.recall:
        english += f" The model found about {sample.recall.value:.0%} of them."
        chinese += f"模型检出了其中约 {sample.recall.value:.0%}。"
    return Caution(english, chinese)


def _all_searched(survey: Survey) -> bool:
    searched = searched_plots(survey)
    return bool(searched) and searched.issuperset(map(tuple, all_plots(survey).tolist()))
