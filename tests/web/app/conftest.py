import pytest
from web.surveys import make_survey

from wiltwatch import serve_app


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def app(home):
    with serve_app(home) as address:
        yield address


@pytest.fixture
def survey(home):
    return make_survey(home / "松林 & co")
