from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The real imagery beside the checkout; tests that ask for it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def messages_as_written(monkeypatch):
    """Let tests match a message as the source has it. test_errors.py checks Python's wording."""
    monkeypatch.setattr("wiltwatch.errors._in_shell", True)
