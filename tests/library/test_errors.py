"""An error names the argument to a Python caller, and the option to a shell."""

import ast
import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import wiltwatch
from wiltwatch import WiltwatchError
from wiltwatch.cli.main import app
from wiltwatch.errors.arguments import (
    BY_FUNCTION,
    FLAGS,
    OPTION,
    RENAMED,
    SHELL_COMMAND,
    argument_for,
    name_arguments,
)

SOURCE = Path(wiltwatch.__file__).parent


@pytest.fixture(autouse=True)
def messages_as_written():
    """Replaces the fixture of this name, so that errors are worded as a caller sees them."""


def texts(node):
    """Yield the strings below a node, an f-string as one, but no docstrings."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(p.value if isinstance(p, ast.Constant) else "X" for p in node.values)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    for child in ast.iter_child_nodes(node):
        bare = isinstance(node, ast.Expr | ast.JoinedStr) and isinstance(child, ast.Constant)
        if not bare:
            yield from texts(child)


@pytest.fixture(scope="module")
def messages():
    """Every text with an option that a Python caller can meet, without its shell commands."""
    files = [
        file
        for file in SOURCE.rglob("*.py")
        if file.relative_to(SOURCE).parts[0] not in ("cli", "errors")
    ]
    every = (text for file in files for text in texts(ast.parse(file.read_text("utf-8"))))
    bare = (re.sub(SHELL_COMMAND, "", text, flags=re.MULTILINE) for text in every)
    return [text for text in bare if re.search(r"(?<![\w-])--[a-z]|\s-o\b", text)]


def parameters(name):
    return set(inspect.signature(getattr(wiltwatch, name)).parameters)


def exists(argument, among):
    owner, _, name = argument.rpartition(".")
    return name in (parameters(owner) if owner else among)


def shell_options(command):
    children = getattr(command, "commands", {}).values()
    own = [(name, getattr(p, "is_flag", False)) for p in command.params for name in p.opts]
    return own + [option for child in children for option in shell_options(child)]


def test_no_message_leaves_an_option_to_a_python_caller(messages):
    assert len(messages) > 100
    assert [text for text in map(name_arguments, messages) if re.search("--[a-z]", text)] == []


def test_every_option_in_a_message_is_real_and_stands_for_a_real_argument(messages):
    named = {match["option"] for text in messages for match in re.finditer(OPTION, text)}
    shell = shell_options(typer.main.get_command(app))
    assert named - {name for name, _ in shell} == set()
    with_values = {name for name, is_flag in shell if not is_flag}
    assert named - with_values - set(FLAGS) == set(), "Add these to FLAGS."
    functions = [name for name in wiltwatch.__all__ if name.islower()]
    every = set().union(*map(parameters, functions))
    arguments = [argument_for(option) for option in (named | set(RENAMED)) - set(FLAGS)]
    arguments += [code.partition("=")[0].replace("(", ".") for code in FLAGS.values()]
    assert [name for name in arguments if not exists(name, every)] == [], "Add to RENAMED."
    for function, renamed in BY_FUNCTION.items():
        assert all(exists(name, parameters(function)) for name in renamed.values()), function


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Or add --overwrite.", "Or add `overwrite=True`."),
        ("--max-shift is 5.", "`max_shift` is 5."),
        ("Name them, as in --bands red,nir.", 'Name them, as in `bands=["red", "nir"]`.'),
        ("Give one, as in --crs EPSG:4547.", 'Give one, as in `crs="EPSG:4547"`.'),
        ("Give --labels FILE or -o FOLDER.", "Give `labels` or `output`."),
        ("Use --arch unet, or not.", 'Use `TrainSettings(architecture="unet")`, or not.'),
        ("Give --batch 4 or more.", "Give `TrainSettings(batch=4)` or more."),
        ("Give --height in metres.", "Give `height` in metres."),
        ("Use --crs instead.", "Use `crs` instead."),
        ("Such, as in --ranges 0:1,2:3.", "Such, as in `ranges=[(0, 1), (2, 3)]`."),
        ("Drop --crs --bands.", "Drop `crs` `bands`."),
        ("a--crs.tif, /x/--crs/y and --crs.tif", "a--crs.tif, /x/--crs/y and --crs.tif"),
        ("See `wiltwatch train --help`.", "See `wiltwatch train --help`."),
        ("`a` or --crs, or `b`", "`a` or `crs`, or `b`"),
        ('Relink: wiltwatch review "a" --imagery F', 'Relink: wiltwatch review "a" --imagery F'),
    ],
)
def test_wording(written, read):
    assert str(WiltwatchError(written)) == read


def test_python_and_the_shell_each_get_their_own_word_and_the_same_file_name(tmp_path):
    taken = tmp_path / "old --overwrite -o --crs copy.csv"
    taken.touch()
    (tmp_path / "a.png").touch()
    with pytest.raises(WiltwatchError) as caught:
        wiltwatch.predict_images(tmp_path / "a.png", taken)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert str(error).startswith(f"{taken} already exists.")
        assert str(error).endswith("add `overwrite=True`.")
    command = [sys.executable, "-m", "wiltwatch", "predict", tmp_path / "a.png", "-o", taken]
    printed = subprocess.run(command, capture_output=True, text=True).stderr
    assert str(taken) in printed and printed.endswith("add --overwrite.\n")


def test_an_option_is_named_for_the_function_that_was_called(tmp_path):
    with pytest.raises(WiltwatchError, match=r"`Aircraft\(height=...\)` is 1\."):
        wiltwatch.watch_video("a.mp4", tmp_path / "out", aircraft=wiltwatch.Aircraft(height=1))
