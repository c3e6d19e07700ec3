import pytest
from video.films import Discs


@pytest.fixture
def discs(monkeypatch):
    engine = Discs()
    monkeypatch.setattr("wiltwatch.survey.video.run.open_engine", lambda *_, **__: engine)
    return engine
