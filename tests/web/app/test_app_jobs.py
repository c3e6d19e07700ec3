"""Jobs take turns, can be cancelled, and go on after a restart."""

import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from web.app.person import PATIENCE

from wiltwatch.web.app.home import Home, read_json
from wiltwatch.web.app.jobs import Jobs, Pace
from wiltwatch.web.app.orders import PackOrder, SurveyOrder

WORKER = """
import json, pathlib, sys, time
job = json.loads(pathlib.Path(sys.argv[2]).read_bytes())
journal = pathlib.Path(job["folder"], ".unfinished-survey")
resumed = journal.exists()
journal.parent.mkdir(parents=True, exist_ok=True)
journal.touch()
print(json.dumps(["Surveying", 1, 4]), flush=True)
if job["order"].get("name") == "dies":
    sys.exit(9)
if job["order"]["kind"] == "survey" and not resumed:
    time.sleep(600)
print(json.dumps({"resumed": resumed}))
"""


def open_jobs(folder):
    home = Home(folder)
    home.create()
    return closing(Jobs(home, [sys.executable, "-S", "-c", WORKER]))


def wait_for(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def under_way(jobs, name):
    job = jobs.submit(SurveyOrder(name=name))
    wait_for(lambda: jobs.all()[-1][1].done == 1)
    return job


def test_a_job_goes_on_in_its_own_folder_after_a_restart(home):
    with open_jobs(home) as jobs:
        first = under_way(jobs, "东山")
    with open_jobs(home) as jobs:
        job = jobs.get(first.id)
        wait_for(lambda: job.state == "done")
    assert job.outcome == {"resumed": True} and Path(job.folder).name == "东山"


def test_a_cancelled_job_stays_cancelled_until_it_is_told_to_go_on(home):
    with open_jobs(home) as jobs:
        first = under_way(jobs, "a")
        jobs.cancel(first.id)
    with open_jobs(home) as jobs:
        assert jobs.get(first.id).state == "cancelled"
        job = jobs.submit(first.order, first.id)
        wait_for(lambda: job.state == "done")
    assert job.outcome == {"resumed": True}


@pytest.mark.parametrize("own", [[], ["notes.txt"]])
def test_removing_a_job_removes_only_its_own_work(home, own):
    with open_jobs(home) as jobs:
        job = under_way(jobs, "a")
        for name in own:
            (home / "a" / name).touch()
        jobs.remove(job.id)
        assert jobs.all() == []
    assert [path.name for path in home.glob("a/*")] == own and (home / "a").exists() == bool(own)


def test_slow_jobs_take_turns_and_short_ones_do_not_wait(home):
    with open_jobs(home) as jobs:
        first = under_way(jobs, "a")
        assert jobs.submit(SurveyOrder(name="a")) is first  # a double click
        second = jobs.submit(SurveyOrder(name="a", height=90))
        short = jobs.submit(PackOrder(survey=str(home / "other")))
        wait_for(lambda: short.state == "done")
        assert second.state == "waiting" and Path(second.folder).name == "a 2"
        jobs.cancel(first.id)
        wait_for(lambda: second.state == "running")


def test_a_worker_that_dies_is_a_refusal_and_runs_again_at_the_next_start(home):
    with open_jobs(home) as jobs:
        job = jobs.submit(SurveyOrder(name="dies"))
        wait_for(lambda: job.state == "refused")
    assert "stopped unexpectedly" in job.outcome["refusal"]
    assert read_json(home / f".app/jobs/{job.id}.json", {})["state"] == "waiting"


def test_the_time_left_leaves_out_resumed_work_and_earlier_steps():
    pace = Pace()
    pace.note("Reading photos", 5, 10, now=0)
    pace.note("Training, ap50 10%", 300, 400, now=100)
    assert pace.shown()["left"] is None
    pace.note("Training, ap50 20%", 320, 400, now=110)
    assert pace.shown() == {"label": "Training", "done": 320, "total": 400, "left": 40}
