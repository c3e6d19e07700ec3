"""The rules that docs/code.md gives for the source as a whole."""

import ast
import inspect
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import wiltwatch
from wiltwatch.tasks import KINDS

SOURCE = Path(wiltwatch.__file__).parent


@pytest.fixture(scope="module")
def modules():
    files = {file.relative_to(SOURCE).as_posix(): file for file in SOURCE.rglob("*.py")}
    return {name: ast.parse(file.read_text("utf-8")) for name, file in files.items()}


def files_with(modules, wanted):
    return {
        name
        for name, tree in modules.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and wanted(node.value)
    }


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("wiltwatch", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 200  # a cycle raises


def test_no_two_public_classes_share_a_name(modules):
    classes = (n for tree in modules.values() for n in tree.body if isinstance(n, ast.ClassDef))
    counts = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_only_the_kinds_and_the_architectures_name_a_task(modules):
    found = files_with(modules, lambda text: text in KINDS)
    found -= {"datasets/formats/folders.py", "inference/outside/read.py"}  # Ultralytics' own tasks
    assert found == {"tasks.py", "networks/catalogue.py"}


def test_every_result_type_is_exported():
    things = [getattr(wiltwatch, name) for name in wiltwatch.__all__]
    functions = [*filter(inspect.isfunction, things), wiltwatch.Model.predict]
    returned = " ".join(str(inspect.signature(one).return_annotation) for one in functions)
    names = set(re.findall(r"wiltwatch[\w.]*\.(\w+)", returned))
    assert len(names) > 20 and names - set(wiltwatch.__all__) == set()


def test_type_checkers_see_the_same_names(modules):
    imports = (n for n in ast.walk(modules["__init__.py"]) if isinstance(n, ast.ImportFrom))
    assert {a.asname for node in imports for a in node.names if a.asname} == set(wiltwatch.__all__)
