import re
import sys
import tomllib

import pytest
from docs.pages import ROOT

from wiltwatch import WiltwatchError
from wiltwatch.api._steps.checks import EXTRAS, require_extra


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_is_checked_whole_and_names_its_cure(extra, monkeypatch):
    monkeypatch.delenv("WILTWATCH_WINDOWS_BUNDLE", raising=False)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.match(r"\w+", line)[0] for line in project["optional-dependencies"][extra]}
    modules = EXTRAS[extra][1]
    assert declared <= set(modules)
    monkeypatch.setitem(sys.modules, modules[-1], None)
    with pytest.raises(WiltwatchError, match=f"{modules[-1]}. Install the {extra} extra: .*pip"):
        require_extra(extra)
