import csv

import numpy as np
import pytest
from rasters import write

import wiltwatch
from wiltwatch import WiltwatchError
from wiltwatch.core.files import staged_file, staged_folder
from wiltwatch.core.tables import write_csv


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), staged_file(path) as staged:
        staged.write_text("half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_failed_folder_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged_folder(tmp_path / "a" / "b") as staged:
        (staged / "half").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_folder_in_use_is_refused(tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(WiltwatchError, match="already exists"), staged_folder(tmp_path):
        pass


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "t.csv", ["name", "lon"], [["=1+1", -3.5], ['枯死, "木"', 2]])
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1", "-3.5"], ['枯死, "木"', "2"]]


@pytest.mark.parametrize("job", ["predict_images", "stack_bands", "pansharpen"])
def test_overwrite_never_replaces_a_picture_or_terrain_that_is_read(tmp_path, job):
    (mine := tmp_path / "mine.tif").write_text("mine")
    scene = write(tmp_path / "scene.tif", np.ones((8, 8, 3), np.uint8))
    inputs, options = (tmp_path, {}) if job == "predict_images" else (scene, {"terrain": mine})
    with pytest.raises(WiltwatchError, match="one of the inputs"):
        getattr(wiltwatch, job)(inputs, mine, overwrite=True, **options)
    assert mine.read_text() == "mine"
