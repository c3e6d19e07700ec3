import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import rasterio
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from wiltwatch.api.synthesize import synthesize_dataset
from wiltwatch.cli.dataset.synthesize import synthesize
from wiltwatch.core.progress import silent
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.groups import group_samples
from wiltwatch.datasets.split import split_dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import read_bands
from wiltwatch.training.synthesis.blend import Blender
from wiltwatch.training.synthesis.checks import check_crops
from wiltwatch.training.synthesis.crops import Crops, Tile, gather, turned

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
BANDS = ("green", "red", "rededge", "nir")
FOREST, DEAD, WATER = np.array([[9, 5, 20, 40], [10, 14, 16, 18], [4, 3, 2, 1]]) * 300
EMPTY, LAKE = np.s_[:, :12], np.s_[:, 104:]


def scene(seed, gain=1.0, dead=DEAD):
    """Forest with nine dead crowns, between a strip of empty ground and a lake."""
    random = np.random.default_rng(seed)
    texture = cv2.GaussianBlur(random.normal(0, 0.4, (128, 128, 4)), (0, 0), 1.2)
    mask = np.zeros((128, 128), np.uint8)
    for y in (20, 64, 108):
        for x in (28, 58, 88):
            axes = random.integers(3, 7, 2).tolist()
            cv2.ellipse(
                mask, (x, y + int(random.integers(-8, 8))), axes, seed * 37, 0, 360, 255, -1
            )
    pixels = np.where(mask[..., None], dead, FOREST) * (1 + texture)
    pixels[EMPTY], pixels[LAKE] = 0, WATER
    return (pixels * gain).astype(np.uint16), mask


def save(root, split, name, pixels, mask, order=(0, 1, 2, 3)):
    for kind in ("images", "masks"):
        (root / split / kind).mkdir(parents=True, exist_ok=True)
    path = root / split / "images" / f"{name}.tif"
    with rasterio.open(path, "w", "GTiff", 128, 128, 4, dtype=pixels.dtype) as file:
        file.write(pixels.transpose(2, 0, 1)[list(order)])
        file.descriptions = [BANDS[i] for i in order]
    cv2.imwrite(str(root / split / "masks" / f"{name}.png"), mask)


@pytest.fixture(scope="module")
def orchard(tmp_path_factory):
    """Tiles in differing light and band order. Crowns in val and test have another colour."""
    root = tmp_path_factory.mktemp("orchard")
    for i in range(6):
        order = (3, 2, 1, 0) if i == 2 else (0, 1, 2, 3)
        save(root, "train", f"site{i}_1", *scene(i, 1 + i / 10), order)
    for i, split in enumerate(("val", "test")):
        save(root, split, f"other{i}_1", *scene(10 + i, dead=[60_000 / 2] * 4))
    return root


@pytest.fixture(scope="module")
def stock(orchard):
    return gather(read_dataset(orchard).splits["train"], 0, silent)


@pytest.fixture(scope="module")
def pasted(orchard, tmp_path_factory):
    return synthesize_dataset(orchard, tmp_path_factory.mktemp("out") / "new", method="paste")


def pairs(folder):
    """Each new tile with its source."""
    train = {sample.image.stem: sample for sample in read_dataset(folder).splits["train"]}
    return [(s, train[name.split(".")[0]]) for name, s in train.items() if "synth" in name]


def test_real_tiles_go_over_unchanged(orchard, pasted):
    old, new = read_dataset(orchard), read_dataset(pasted.folder)
    assert [len(new.splits[name]) for name in ("train", "val", "test")] == [12, 1, 1]
    for name, samples in old.splits.items():
        copies = {sample.image.name: sample for sample in new.splits[name]}
        for sample in samples:
            assert copies[sample.image.name].image.read_bytes() == sample.image.read_bytes()
            assert np.array_equal(copies[sample.image.name].mask(), sample.mask())
    assert not new.notes and pasted.sheet.is_file()


def test_added_plants_match_their_masks_and_their_tile_s_light(pasted):
    added = 0
    for new, source in pairs(pasted.folder):
        before, after = (read_bands(sample.image, BANDS) for sample in (source, new))
        old, fresh = source.mask() == 1, (new.mask() == 1) & (source.mask() == 0)
        assert after.dtype == np.uint16 and (new.mask()[old] == 1).all()
        assert np.array_equal(after[old], before[old])
        assert np.allclose(after[fresh].mean(axis=0), before[old].mean(axis=0), rtol=0.1)
        far = cv2.dilate(fresh.astype(np.uint8), np.ones((11, 11))) == 0
        assert np.array_equal(after[far], before[far])
        assert not after[EMPTY].any() and not fresh[:, 108:].any()
        added += len(new.boxes) - len(source.boxes)
    assert added == pasted.plants_added > 30
    assert abs(pasted.added_size - pasted.real_size) <= 2


def test_new_tiles_group_with_their_source(pasted):
    samples = [sample for pair in pairs(pasted.folder) for sample in pair]
    assert group_samples(samples, "prefix").numbers == np.repeat(range(6), 2).tolist()


def test_synthesised_tiles_cannot_be_split_again(pasted):
    with pytest.raises(WiltwatchError, match="synthesised"):
        split_dataset(read_dataset(pasted.folder), (1, 1))


def test_the_seed_decides_and_val_does_not(orchard, pasted, tmp_path):
    other = shutil.copytree(orchard, tmp_path / "other")
    save(other, "val", "other0_1", *scene(99))

    def tiles(folder):
        return [new.image.read_bytes() for new, _ in pairs(folder)]

    same = synthesize_dataset(other, tmp_path / "a", method="paste")
    differs = synthesize_dataset(other, tmp_path / "b", method="paste", seed=1)
    assert tiles(same.folder) == tiles(pasted.folder) != tiles(differs.folder)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), count=st.integers(1, 60), labelled=st.integers(0, 128))
def test_plants_keep_off_labels_empty_ground_and_each_other(orchard, stock, seed, count, labelled):
    sample = read_dataset(orchard).splits["train"][seed % 6]
    tile, regions = Tile.read(sample, stock.bands), sample.regions().copy()
    regions[:labelled] = -1
    random = np.random.default_rng(seed)
    pixels, plants = Blender(stock, stock.crops).blend(tile, regions, count, random)
    taken = (regions != 0) | ~tile.imaged
    assert np.array_equal(pixels[taken], tile.pixels[taken]) and len(plants) <= count
    for x, y, shape in plants:
        place = taken[y : y + shape.shape[0], x : x + shape.shape[1]]
        assert not place[shape].any()
        place[shape] = True


def jittered(crops, indices):
    random = np.random.default_rng(0)
    pixels, masks = (
        np.stack([turned(part[i], n % 8) for n, i in enumerate(indices)])
        for part in (crops.pixels, crops.masks)
    )
    return Crops(pixels + random.normal(0, 0.005, pixels.shape).astype(np.float32), masks)


def test_checks_tell_new_plants_from_copies_collapse_and_noise(stock):
    real, unseen = stock.crops[::2], stock.crops[1::2]
    checks, kept = check_crops(real, unseen)
    assert (checks.fault, checks.copies) == ("", 0) and len(kept) >= len(unseen) - 2
    checks, kept = check_crops(real, jittered(real, range(len(real))))
    assert "copies" in checks.fault and not len(kept)
    assert "collapsed" in check_crops(real, jittered(unseen, [3, 4] * 20))[0].fault
    noise = np.random.default_rng(0).random(real.masks.shape) < 0.2
    assert "not learnt" in check_crops(real, Crops(real.pixels, noise))[0].fault


def test_the_networks_have_the_published_sizes():
    from wiltwatch.networks.dcgan import discriminator, generator

    sizes = [sum(p.numel() for p in build(3).parameters()) for build in (generator, discriminator)]
    assert sizes == [3_576_704, 2_765_568]  # those of PyTorch's example


def test_training_is_seeded_and_moves_towards_the_examples(monkeypatch):
    import torch

    from wiltwatch.training.synthesis import dcgan

    monkeypatch.setattr(dcgan, "BATCH", 8)
    examples = torch.tensor([0.7, -0.7]).view(1, 2, 1, 1).expand(4, 2, 8, 8)

    def drawn():
        torch.manual_seed(0)
        return dcgan.train_gan(examples, 100)(torch.randn(32, 100, 1, 1))

    first = drawn()
    assert first[:, 0].mean() > 0.3 and first[:, 1].mean() < -0.3
    assert torch.equal(first, drawn())


def test_an_untrained_generator_yields_a_sheet_and_no_data_set(orchard, tmp_path, monkeypatch):
    monkeypatch.setattr("wiltwatch.api.synthesize._GENERATED_VALUES", 0)
    with pytest.raises(WiltwatchError, match=r"DCGAN has not learnt.*new-samples.png"):
        synthesize_dataset(orchard, tmp_path / "new", steps=1, device="cpu")
    assert [path.name for path in tmp_path.iterdir()] == ["new-samples.png"]


def test_a_sound_generator_s_plants_are_added(orchard, tmp_path, monkeypatch):
    for i in range(6):
        save(tmp_path / "more", "train", f"site{i}_1", *scene(50 + i))
    unseen = gather(read_dataset(tmp_path / "more").samples, 0, silent).crops
    monkeypatch.setattr("wiltwatch.training.synthesis.dcgan.generate", lambda *_: unseen)
    app = typer.Typer()
    app.command()(synthesize)
    options = ["-o", str(tmp_path / "new"), "--copies", "2", "--plants", "3", "--json"]
    report = json.loads(CliRunner().invoke(app, [str(orchard), *options]).stdout)
    assert (report["tiles_added"], report["plants_added"], report["crops"]) == (12, 36, 54)
    assert report["checks"]["copies"] == 0 and len(pairs(tmp_path / "new")) == 12


def test_what_would_leak_or_feed_on_itself_is_refused(orchard, pasted, tmp_path):
    for source, options, message in [
        (orchard / "train", {}, "dataset split"),
        (pasted.folder, {}, "has synthesised tiles"),
        (orchard, {"class_name": "oak"}, "no class oak"),
        (orchard, {"copies": 0}, "--copies is 0"),
    ]:
        with pytest.raises(WiltwatchError, match=message):
            synthesize_dataset(source, tmp_path / "new", method="paste", **options)
    assert not any(tmp_path.iterdir())


def test_it_needs_no_gis_library_and_paste_needs_no_torch(orchard, tmp_path):
    program = f"""
import sys
sys.modules.update(shapely=None, pyproj=None, pyogrio=None, torch=None)
from wiltwatch.api.synthesize import synthesize_dataset
synthesize_dataset({str(orchard)!r}, "new", method="paste")
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
