"""Files as each format was first written, from drawn imagery. Never make them again: add one.

A survey's archive has the trees.csv, and a model's the answers, that its own version gave. The
surveys' record of where their imagery was is changed to a drive that does not exist.
"""

import csv
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
from web.surveys import call

import wiltwatch
from wiltwatch.inference import card
from wiltwatch.inference.engines.cpu import CpuEngine
from wiltwatch.store import records

HERE = Path(__file__).parent
SURVEYS, MODELS = (sorted(p.stem for p in HERE.glob(f"{k}-*.zip")) for k in ("survey", "model"))


def unpack(name, folder):
    with zipfile.ZipFile(HERE / f"{name}.zip") as archive:
        archive.extractall(folder)
    return folder


def listed(folder):
    with (folder / "trees.csv").open(encoding="utf-8-sig") as file:
        return {int(row["id"]): row for row in csv.DictReader(file)}


def test_every_version_has_a_file():
    for names, newest in ((SURVEYS, records.FORMAT_VERSION), (MODELS, card.FORMAT_VERSION)):
        assert {int(name.split("-")[1]) for name in names} == set(range(1, newest + 1))


def test_the_first_survey_has_its_history_areas_and_pictures(tmp_path):
    out = unpack("survey-1", tmp_path) / "out"
    with wiltwatch.open_survey(out) as survey:
        kinds = "review review review undo class review threshold field lab field field lab"
        assert [event.kind for event in survey.events()] == kinds.split()
        assert (survey.threshold(), len(survey.pictures(range(1, 8)))) == (0.3, 7)
    west, east = wiltwatch.count_areas(out).areas
    assert (west.name, west.by_class) == ("西坡", {"discoloured": 4, "枯死": 1})
    assert (west.field.felled, west.field.negative, east.field.not_found) == (1, 1, 1)


@pytest.mark.parametrize("name", ["survey-1", "survey-1-measures"])
def test_a_stored_survey_can_be_carried_on(name, tmp_path):
    out, later = (unpack(name, tmp_path / side) / "out" for side in "ab")
    before = listed(out)
    (out / "trees.csv").unlink()
    with wiltwatch.serve_review(out) as address:
        opening = json.loads(call(address + "opening")[1])
        assert opening["tiles"] and not opening["trouble"]
        assert call(address + "picture?tree=3")[1][:2] == b"\xff\xd8"
        assert call(address + "decide", {"do": "judge", "tree": 3, "state": "accepted"})[0] == 200
    before[3]["review"] = "accepted"
    assert {key: {c: row[c] for c in before[1]} for key, row in listed(out).items()} == before

    standing = [key for key, row in before.items() if row["field"] not in ("felled", "not found")]
    assert wiltwatch.export_survey(out, tmp_path / "pack").trees == len(standing)
    (tmp_path / "back.csv").write_text("id,result\n6,felled\n")
    assert wiltwatch.import_results(out, tmp_path / "back.csv").recorded == {"felled": 1}
    wiltwatch.write_report(out)
    assert before[3]["class"] in (out / "report.html").read_text("utf-8")

    compared = wiltwatch.compare_surveys(out, later, tmp_path / "changes", shift=(0, 0))
    after = listed(compared.folder)
    assert 6 in compared.changes.still_standing
    assert (after[1]["lab"], after[3]["change"]) == ("positive", "unchanged")


@pytest.mark.parametrize(
    ("name", "events", "restated"),
    [
        ("survey-1", 12, {}),
        (
            "survey-1-results",
            12,
            {1: ("lab", "positive", "yes"), 5: ("field", "not found", "no")},
        ),
        (
            "survey-1-changes",
            23,
            {
                1: ("lab", "positive", "yes"),
                4: ("field", "seen again", "yes"),
                10: ("change", "missed", "yes"),
                11: ("change", "missed", "yes"),
            },
        ),
    ],
)
def test_the_first_use_names_the_trees_that_the_rules_restate(name, events, restated, tmp_path):
    out = unpack(name, tmp_path) / "out"
    before, stored = listed(out), (out / "survey.gpkg").read_bytes()
    notes = wiltwatch.export_survey(out, tmp_path / "pack").notes
    assert [int(n) for n in re.findall(r"T(\d+):", " ".join(notes))] == list(restated)
    assert (out / "survey.gpkg").read_bytes() == stored

    (tmp_path / "none.csv").write_text("id,result\n3,found\n")
    notes = wiltwatch.import_results(out, tmp_path / "none.csv").notes
    assert [int(n) for n in re.findall(r"T(\d+):", " ".join(notes))] == list(restated)
    assert wiltwatch.undo_import(out, tmp_path / "none.csv").notes == []
    after = listed(out)
    for tree, (column, state, to_visit) in restated.items():
        assert (after[tree][column], after[tree]["to_visit"]) == (state, to_visit)
    for tree in before.keys() - restated.keys():
        assert before[tree].items() <= after[tree].items()
    _, _, _, (ids, *_) = pyogrio.raw.read(out / "survey.gpkg", layer="trees")
    assert sorted(ids) == sorted(after)
    with wiltwatch.open_survey(out) as survey:
        assert len(survey.events()) == events + 2
        assert survey.settings["classes"] == survey.settings.classes == ["discoloured"]


def test_a_comparison_with_stages_unjudged_ground_and_a_users_column(tmp_path):
    out = unpack("survey-1-stages", tmp_path) / "out"
    before = listed(out)
    assert [row["change"] for row in before.values()] == [
        *("progressed", "progressed", "missed", "missed", "gone", "not judged", "new")
    ]
    assert wiltwatch.write_report(out).notes == []
    assert (listed(out), before[1]["owner"]) == (before, "Li")
    pack = wiltwatch.export_survey(out, tmp_path / "pack")
    assert pack.by_stage == {"fading": 1, "red": 3, "grey": 2}


def test_a_sheet_that_an_earlier_version_imported_is_known(tmp_path):
    out = unpack("survey-1-changes", tmp_path) / "out"
    sheet = tmp_path / "crew.csv"  # that version left the rejected tree 5 out of the comparison
    sheet.write_bytes(sheet.read_bytes().replace(b"5,not found,,\n", b""))
    summary = wiltwatch.import_results(out, sheet)
    assert (summary.changed, listed(out)[2]["field"]) == ([], "still standing")


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_gives_its_answers(name, tmp_path):
    model, stored = card.load_model(unpack(name, tmp_path)), np.load(tmp_path / "answers.npz")
    assert model.card.format_version == int(name.split("-")[1])
    engine, pixels = CpuEngine(model, workers=1, exact=True), model.card.inputs(stored["pixels"])
    if model.card.task == "detect":
        scores, distances = engine.raw(pixels)
        np.testing.assert_allclose(distances, stored["distances"], atol=0.1)
    else:
        scores = engine.scores(pixels[None])[0]
    assert np.ptp(stored["scores"]) > 0.3
    np.testing.assert_allclose(scores, stored["scores"], atol=5e-3)


@pytest.mark.parametrize("name", MODELS)
def test_fine_tuning_starts_from_a_stored_models_weights(name, tmp_path):
    pytest.importorskip("torch")
    from experiments.forests import write_forests
    from safetensors.torch import load_file
    from training.orchards import write_chips, write_masks

    from wiltwatch.api.train import read_for_training
    from wiltwatch.core.progress import silent
    from wiltwatch.training.plan import make_plan
    from wiltwatch.training.start import first_network

    model = card.load_model(unpack(name, tmp_path / "model"))
    draw = {"detect": write_forests, "segment": write_masks, "classify": write_chips}
    (tmp_path / "data").mkdir()
    data = read_for_training(draw[model.card.task](tmp_path / "data"), None, silent)
    plan = make_plan(wiltwatch.TrainSettings(start=model.folder, device="cpu"), data)
    first = first_network(plan).state_dict()
    stored = load_file(model.file(card.WEIGHTS))
    assert first.keys() == stored.keys()
    same = [key for key, tensor in stored.items() if tensor.equal(first[key])]
    assert len(same) >= len(stored) - 2  # new classes change the last layer
