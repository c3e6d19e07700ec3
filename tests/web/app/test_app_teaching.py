"""Teaching scores on ground that it left out, and the new survey keeps what people decided."""

import pytest
import shapely
from web.surveys import CANDIDATES, RED, UNSEEN, box, make_survey

import wiltwatch
from wiltwatch import WiltwatchError, import_results, open_survey
from wiltwatch.api.app import teach
from wiltwatch.core.progress import silent
from wiltwatch.field.changes.again import write_with_decisions
from wiltwatch.field.sampling.plots import all_plots, searched_event, searched_plots
from wiltwatch.store.records import Event


def test_a_second_survey_keeps_ids_decisions_and_results(tmp_path):
    for name in ("first", "second", "kept"):
        (tmp_path / name).mkdir()
    first = make_survey(tmp_path / "first/old")
    # The new model moves tree 4, repeats the false tree 2, misses 1 and 3, and finds two more.
    found = [(100, 100, "red", 0.9, RED), (71, 130, "red", 0.8, RED), CANDIDATES[1]]
    second = make_survey(tmp_path / "second/new", [*found, (*UNSEEN, "red", 0.7, RED)])
    with open_survey(first) as old, open_survey(second) as new:
        old.record([Event("review", 1, "accepted"), Event("review", 2, "rejected")])
        old.record([Event("review", None, "accepted", "red", shapely.box(*box(*UNSEEN)))])
        old.record(
            [Event("field", 3, "felled"), searched_event(old, tuple(all_plots(old)[0].tolist()))]
        )
        undone = old.record([Event("review", 4, "rejected")])[0].batch
        old.record([Event("undo", details={"batch": undone})])
        write_with_decisions(old, new, tmp_path / "kept", tmp_path / "kept")
        pack, plots = old.identity(), searched_plots(old)
    with open_survey(tmp_path / "kept") as kept:
        trees = kept.candidates()
        assert trees.in_words() == {
            1: "red, accepted, to visit",
            2: "red, rejected",
            3: f"{CANDIDATES[2][2]}, felled",
            4: "red, to visit",
            8: "red, accepted, to visit",
            9: "red, to visit",
        }
        assert trees.outlines[3].bounds == box(71, 130) and searched_plots(kept) == plots
        assert {1, 3, 4, 9} <= set(kept.picture_ids())
    (tmp_path / "crew.csv").write_text(f"id,result,pack\n4,felled,{pack}\n")
    assert import_results(tmp_path / "kept", tmp_path / "crew.csv").recorded == {"felled": 1}


def test_teaching_needs_a_review(survey, tmp_path):
    pytest.importorskip("torch")
    with pytest.raises(WiltwatchError, match="at least 8 accepted trees, and this survey has 0"):
        teach.teach(survey, tmp_path / "new", tmp_path / "models", tmp_path / "work", None, silent)


def test_teaching_leaves_ground_out_and_surveys_again(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    first = wiltwatch.run_demo(tmp_path / "demo").folder
    with open_survey(first) as survey:
        ids = survey.trees().ids.tolist()
        survey.record([Event("review", tree, "accepted") for tree in ids[1:]])
        survey.record([Event("review", ids[0], "rejected")])
        survey.record([searched_event(survey, plot) for plot in all_plots(survey).tolist()])
    splits = {}

    def train(tiles, *arguments, **options):
        splits.update(wiltwatch.check_dataset(tiles).splits)
        return wiltwatch.train_model(tiles, *arguments, **options)

    monkeypatch.setattr(teach, "train_model", train)
    places = (tmp_path / name for name in ("taught", "models", "work"))
    outcome = teach.teach(first, *places, None, silent, steps=2)
    left_out = sum(splits["test"].boxes.values())
    for scores in (outcome["before"], outcome["after"]):
        assert 0 < scores["found"] <= scores["found"] + scores["missed"] == left_out < len(ids) / 2
    model = wiltwatch.load_model(tmp_path / "models" / outcome["model"])
    assert model.card.training["pictures"] == splits["train"].pictures
    with open_survey(tmp_path / "taught") as survey:
        trees = survey.trees()
        assert survey.settings.model.sha256 == model.digest()
        assert survey.settings.model.name == outcome["model"] == "taught"
        assert trees.ids[trees.review == "accepted"].tolist() == ids[1:] and ids[0] not in trees.ids
