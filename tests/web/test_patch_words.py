"""A chip survey's review page and commands speak of patches."""

import re

import numpy as np
import pytest
import shapely
from playwright.sync_api import expect
from typer.testing import CliRunner
from web.surveys import box, make_survey

from wiltwatch.api.review import serve_review
from wiltwatch.cli.main import app
from wiltwatch.errors import WiltwatchError
from wiltwatch.store.records import Areas
from wiltwatch.store.survey import open_survey
from wiltwatch.web.review.decisions import Add, Threshold, decide


def test_the_page_says_patches_in_both_languages(visit, tmp_path):
    with serve_review(make_survey(tmp_path / "out", unit="patch")) as address:
        page = visit(address)
        expect(page.locator("body")).to_contain_text("patches listed")
        assert not re.search("tree|crown", page.text_content("body"), re.IGNORECASE)
        page.click("#language")
        expect(page.locator("body")).to_contain_text("斑块已审核")
        assert not re.search("[树株]", page.text_content("body"))


def test_drawing_starts_with_a_class_that_is_listed(visit, tmp_path):
    folder = make_survey(tmp_path / "out", classes=["green", "red"], unit="patch")
    with serve_review(folder) as address:
        page = visit(address)
        expect(page.locator("#tree")).to_be_visible()
        page.click("[data-mode=plots]")
        expect(page.locator("#brushes [aria-pressed=true]")).to_contain_text("red")


def test_the_areas_command_gives_suspect_hectares(tmp_path):
    folder = make_survey(tmp_path / "out", unit="patch")
    with open_survey(folder) as survey:
        survey.set_areas(Areas(np.array(["all"], object), np.array([survey.coverage()])))
        hectares = shapely.area(survey.trees().outlines).sum() / 1e4
    heading, row = CliRunner().invoke(app, ["areas", str(folder)]).stdout.splitlines()
    assert re.search("patches +suspect hectares", heading) and f" {hectares:.2f} " in row


def test_a_patch_may_be_drawn_as_large_as_the_imagery_allows(tmp_path):
    wide, too_wide = (Add(box(100, 100, half), "red") for half in (105, 650))
    with open_survey(make_survey(tmp_path / "patches", unit="patch")) as survey:
        with pytest.raises(WiltwatchError, match="marked already"):
            decide(survey, wide)
        decide(survey, Threshold(1))
        assert decide(survey, wide)[0].outline.area == 210**2
        with pytest.raises(WiltwatchError, match="too large"):
            decide(survey, too_wide)
    with (
        open_survey(make_survey(tmp_path / "trees")) as survey,
        pytest.raises(WiltwatchError, match="too large"),
    ):
        decide(survey, wide)
