import json
import re
import shlex
import sys
import tomllib
from importlib.metadata import PathDistribution

import pytest
from docs.pages import ROOT

from wiltwatch import WiltwatchError
from wiltwatch.api._steps.checks import EXTRAS, require_extra
from wiltwatch.core.extras import install_command

LIBRARIES = ["onnx>=1.18", "torch>=2.9"]
METADATA = """Name: wiltwatch
Requires-Dist: numpy>=2.0
Requires-Dist: onnxruntime>=1.23; extra == 'edge'
Requires-Dist: onnx>=1.18; extra == 'train'
Requires-Dist: torch>=2.9; extra == "train"
"""
GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123"}}


def installed(folder, origin=None, installer="pip"):
    (folder / "METADATA").write_text(METADATA)
    (folder / "INSTALLER").write_text(installer)
    if origin:
        (folder / "direct_url.json").write_text(json.dumps(origin))
    return PathDistribution(folder)


def wanted(folder, origin=None):
    words = shlex.split(install_command("train", installed(folder, origin)))
    assert words[:4] == [sys.executable, "-m", "pip", "install"]
    return words[4:]


def test_a_folder_or_wheel_is_named_while_it_exists(tmp_path):
    wheel = tmp_path / "my $tick 松.whl"
    assert wanted(tmp_path, {"url": wheel.as_uri()}) == LIBRARIES
    wheel.touch()
    assert wanted(tmp_path, {"url": wheel.as_uri()}) == [f"{wheel}[train]"]
    editable = {"url": tmp_path.as_uri(), "dir_info": {"editable": True}}
    assert wanted(tmp_path, editable) == ["--editable", f"{tmp_path}[train]"]


@pytest.mark.parametrize("url", ["https://example.org/w.git", "ssh://git@example.org/w.git"])
def test_a_git_url_is_named_with_its_commit(tmp_path, url):
    assert wanted(tmp_path, {"url": url, **GIT}) == [f"wiltwatch[train] @ git+{url}@abc123"]


def test_a_local_git_url_gets_the_host_that_old_pip_needs(tmp_path):
    (line,) = wanted(tmp_path, {"url": tmp_path.as_uri(), **GIT})
    assert line == f"wiltwatch[train] @ git+file://localhost{tmp_path.as_uri()[7:]}@abc123"


@pytest.mark.parametrize(
    "origin",
    [
        None,
        {"url": "https://me:secret@example.org/w.git", **GIT},
        {"url": "https://secret@example.org/w.git", **GIT},
        {"url": "https://example.org/w.whl?token=secret"},
    ],
    ids=["stick", "password", "token", "query"],
)
def test_an_unknown_or_secret_source_gives_the_libraries(tmp_path, origin):
    assert wanted(tmp_path, origin) == LIBRARIES


def test_uv_and_windows_get_their_own_forms(tmp_path, monkeypatch):
    copy = installed(tmp_path, installer="uv")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys, "executable", r"C:\w\python.exe")
        line = install_command("train", copy)
    assert line == r'uv pip install --python C:\w\python.exe "onnx>=1.18" "torch>=2.9"'


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_is_checked_whole_and_names_its_cure(extra, monkeypatch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.match(r"\w+", line)[0] for line in project["optional-dependencies"][extra]}
    modules = EXTRAS[extra][1]
    assert declared <= set(modules)
    monkeypatch.setitem(sys.modules, modules[-1], None)
    with pytest.raises(WiltwatchError, match=f"{modules[-1]}. Install the {extra} extra: .*pip"):
        require_extra(extra)
