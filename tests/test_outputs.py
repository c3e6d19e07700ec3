import csv

import pytest

from wiltwatch import WiltwatchError
from wiltwatch.files import staged_file, staged_folder
from wiltwatch.tables import write_csv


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
