"""`Model.predict` and `predict_images`, on hand-built models whose answers are known."""

import pickle

import matplotlib
import numpy as np
import pytest
import rasterio
from cameras import write_photo
from PIL import Image
from rasters import placed, write
from toy_models import LEAF, SICK, SOIL, toy_model

import wiltwatch
from wiltwatch import WiltwatchError, load_model, predict_images
from wiltwatch.imagery.spectral.scaling import BandScaling
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.inference import predictors

matplotlib.use("agg")
PATCH = [40, 16, 72, 48]


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks") / "model"
    return load_model(toy_model(folder, "segment", {"sick": SICK}, [SOIL]))


@pytest.fixture
def field():
    pixels = np.full((64, 96, 3), SOIL, np.uint8)
    pixels[16:48, 40:72] = SICK
    return pixels


def saved(pixels, path):
    Image.fromarray(pixels).save(path)
    return path


FORMS = {
    "array": lambda pixels, _: pixels,
    "bands first": lambda pixels, _: pixels.transpose(2, 0, 1),
    "flipped view": lambda pixels, _: pixels[..., ::-1].copy()[..., ::-1],
    "rgba": lambda pixels, _: np.array(Image.fromarray(pixels).convert("RGBA")),
    "shares": lambda pixels, _: pixels / 255,
    "int64": lambda pixels, _: pixels.astype(int),
    "masked": lambda pixels, _: np.ma.array(pixels),
    "pil": lambda pixels, _: Image.fromarray(pixels),
    "pil file": lambda pixels, folder: Image.open(saved(pixels, folder / "a.png")),
    "path": lambda pixels, folder: saved(pixels, folder / "a.png"),
    "text": lambda pixels, folder: str(saved(pixels, folder / "a.png")),
    "rasterio": lambda pixels, folder: rasterio.open(write(folder / "a.tif", pixels)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_picture_gives_the_same_answer(masks, field, form, tmp_path):
    found = masks.predict(FORMS[form](field, tmp_path))
    assert (found.boxes.tolist(), found.classes.tolist()) == ([PATCH], ["sick"])
    assert np.array_equal(found.mask, (field == SICK).all(axis=2))
    assert np.array_equal(found.picture.colours(), field)


def test_a_detector_gives_an_array_the_boxes_of_its_file_and_keeps_its_engine(
    tmp_path, monkeypatch
):
    pixels, model, opened = draw_forest(320, 4)[0], load_model(), []
    rows = predict_images(saved(pixels, tmp_path / "a.png"), model=model, threshold=0.01)
    real = predictors.open_engine
    monkeypatch.setattr(predictors, "open_engine", lambda *job: opened.append(1) or real(*job))
    for _ in range(2):
        found = model.predict(pixels, threshold=0.01)
    assert len(opened) == 1 and len(found) == len(rows) > 0
    assert np.allclose(found.boxes, [row[3:] for row in rows], atol=0.06)
    assert pickle.loads(pickle.dumps(model)) == model


def test_a_chip_gets_one_class_and_every_probability(tmp_path):
    colours = {"leaf": LEAF, "sick": SICK}
    model = load_model(toy_model(tmp_path / "chips", "classify", colours, chip=16))
    found = model.predict(np.full((20, 30, 3), SICK, np.uint8))
    assert (found.classes.tolist(), found.boxes.tolist()) == (["sick"], [[0, 0, 30, 20]])
    assert found.probabilities == pytest.approx([0, 1], abs=0.01)
    between = np.full((20, 30, 3), np.add(LEAF, SICK) // 2, np.uint8)
    assert (len(model.predict(between)), len(model.predict(between, threshold=0.99))) == (1, 0)


def test_bands_are_taken_by_name_and_other_units_are_refused(tmp_path):
    ranges = {"red": (0, 2550), "nir": (0, 2550)}
    spectra = BandScaling(dict.fromkeys(ranges, (200, 1000, 2400)), 10_000, ranges)
    card = {"bands": ("red", "nir"), "spectra": spectra}
    model = load_model(toy_model(tmp_path / "m", "segment", {"s": (200, 50)}, [(50, 200)], **card))
    pixels = np.full((64, 96, 2), (500, 2000), np.uint16)
    pixels[16:48, 40:72] = 2000, 500
    assert model.predict(pixels).boxes.tolist() == [PATCH]
    assert model.predict(pixels[..., ::-1], bands=["NIR", "Red"]).boxes.tolist() == [PATCH]
    with pytest.raises(WiltwatchError, match="units differ"):
        model.predict(pixels / 10_000)


@pytest.mark.parametrize(
    "wrong",
    [np.zeros((8, 8)), np.zeros((0, 8, 3)), np.zeros((2, 8, 8, 3)), np.zeros((8, 8, 3), bool)],
)
def test_an_unusable_array_is_refused_with_its_shape(masks, wrong):
    with pytest.raises(WiltwatchError, match=r"has shape \(.*\(height, width, 3\)"):
        masks.predict(wrong)


def test_other_mistakes_say_what_to_give(masks, field, tmp_path):
    for call, cure in (
        (lambda: masks.predict([field]), "one picture"),
        (lambda: masks.predict(tmp_path), "predict_images"),
        (lambda: masks.predict(field, resolution=5), "too coarse"),
        (lambda: masks.predict(field, threshold=2), "threshold"),
        (lambda: predict_images(field), "predict"),
        (lambda: wiltwatch.run_survey(field, tmp_path / "out"), "predict"),
    ):
        with pytest.raises(WiltwatchError, match=cure):
            call()


def test_the_scale_comes_from_a_photos_tags_or_a_georeference(masks, field, tmp_path):
    photo = write_photo(tmp_path / "a.jpg", field, height=4.8)  # 4.8 m across 96 pixels
    assert masks.predict(photo).resolution == pytest.approx(0.05, rel=0.05)
    assert masks.predict(Image.open(photo)).resolution == masks.predict(photo).resolution
    assert masks.predict(photo, resolution=0.1).resolution == 0.1
    assert masks.predict(saved(field, tmp_path / "plain.jpg")).resolution is None
    assert masks.predict(write(tmp_path / "a.tif", field, placed(0.2))).resolution == pytest.approx(
        0.2
    )
    degrees = rasterio.Affine(2e-6, 0, 10, 0, -1e-6, 60)  # 0.111 m each way at 60° north
    found = masks.predict(write(tmp_path / "b.tif", field, degrees, "EPSG:4326"))
    assert found.resolution == pytest.approx(0.1115, rel=0.01)
    with pytest.raises(WiltwatchError, match=r"high\.jpg has pixels of 1\.\d+ m, too coarse"):
        predict_images(write_photo(tmp_path / "high.jpg", field, height=120), model=masks)


def test_a_result_is_drawn_where_its_boxes_are(masks, field):
    found = masks.predict(field)
    field[:] = 0  # the caller reuses its array
    drawn = np.array(found.draw())
    assert drawn[32, 40].tolist() == [0, 229, 255] and drawn[60, 5].tolist() == list(SOIL)
    assert found.plot().images[0].get_extent() == [0, 96, 64, 0]
    assert found._repr_png_().startswith(b"\x89PNG") and "1 sick" in repr(found)


def test_predict_draws_every_picture_and_never_over_an_input(masks, field, tmp_path):
    photos, marked = tmp_path / "photos", tmp_path / "marked"
    (photos / "b").mkdir(parents=True)
    saved(field, photos / "a.png"), saved(field[::-1, ::-1], photos / "b" / "a.jpg")
    predict_images(photos, marked / "boxes.csv", model=masks, draw=marked)
    assert sorted(path.name for path in marked.glob("[!.]*")) == ["a-2.jpg", "a.jpg", "boxes.csv"]
    assert np.array(Image.open(marked / "a.jpg"))[32, 56, 2] > SICK[2] + 50
    with pytest.raises(WiltwatchError, match="already exists"):
        predict_images(photos, model=masks, draw=marked)
    predict_images(photos, model=masks, draw=marked, overwrite=True)
    (marked / "a.jpg").write_text("mine")
    with pytest.raises(WiltwatchError, match=r"a\.jpg would be replaced"):
        predict_images(photos, model=masks, draw=marked, overwrite=True)
    for given in (photos, photos / "b" / "a.jpg"):
        with pytest.raises(WiltwatchError, match="folder of its own"):
            predict_images(given, model=masks, draw=photos / "b", overwrite=True)
