"""Run the page's jobs, each in a process of its own, and keep them across restarts."""

import json
import logging
import re
import secrets
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import msgspec

from wiltwatch.errors import WiltwatchError
from wiltwatch.web.app.home import SURVEY_FILE, Home, free_folder, read_json, write_json
from wiltwatch.web.app.orders import (
    AnyOrder,
    ChangesOrder,
    PackOrder,
    PracticeOrder,
    SurveyOrder,
    TeachOrder,
)

UNFINISHED = ("waiting", "running")
_SECONDS_TO_JUDGE = 2
_DIED = "The job stopped unexpectedly. Close other programs to free some memory, and try again."
_APART: dict[str, Any] = {"start_new_session": True}
"""Keeps Ctrl+C from the worker. It is for the app, which stops the job so that it resumes."""
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NO_WINDOW}


class AppJob(msgspec.Struct):
    """An order and how it went. `state` is waiting, running, done, refused or cancelled."""

    id: str
    order: AnyOrder
    folder: str
    """The new folder that it writes, if any."""
    created: float
    state: str = "waiting"
    outcome: dict[str, Any] = {}


class Pace:
    """A job's present step, and the time that this step still needs."""

    def __init__(self) -> None:
        self.label, self.done, self.total = "Starting", 0, 0
        self._first = 0.0, 0
        self._left: float | None = None

    def note(self, label: str, done: int, total: int, now: float) -> None:
        """Take one report. The rate counts from a step's first, so resumed work is not in it."""
        label = re.split("[:,]", label)[0]
        if (label, total) != (self.label, self.total) or done < self.done or not self.done:
            self._first = now, done
        self.label, self.done, self.total = label, done, total
        seconds, steps = now - self._first[0], done - self._first[1]
        known = steps > 0 and seconds >= _SECONDS_TO_JUDGE and done < total
        self._left = seconds / steps * (total - done) if known else None

    def shown(self) -> dict[str, Any]:
        """Return what the page shows."""
        return {"label": self.label, "done": self.done, "total": self.total, "left": self._left}


class Jobs:
    """Every job that is still on the page. Those that a restart interrupted go on at once."""

    def __init__(self, home: Home, worker: Sequence[str]) -> None:
        self._home, self._worker, self._files = home, worker, home.state / "jobs"
        self._lock, self._turn, self._closed = threading.RLock(), threading.Lock(), False
        self._jobs: dict[str, AppJob] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._paces: dict[str, Pace] = {}
        for path in self._files.glob("*.json"):
            with suppress(msgspec.ValidationError):
                job = msgspec.convert(read_json(path, None), AppJob)
                self._jobs[job.id] = job
        for job, _ in self.all():
            if job.state in UNFINISHED:
                self._start(job)

    def all(self) -> list[tuple[AppJob, Pace]]:
        """Return the jobs, oldest first."""
        with self._lock:
            jobs = sorted(self._jobs.values(), key=lambda job: job.created)
            return [(job, self._paces.get(job.id) or Pace()) for job in jobs]

    def get(self, key: str) -> AppJob:
        """Return one job."""
        if job := self._jobs.get(key):
            return job
        raise WiltwatchError("That job has been removed in another window.")

    def submit(self, order: AnyOrder, replaces: str = "") -> AppJob:
        """Start a job. With the same order as the stopped job that it `replaces`, that resumes."""
        with self._lock:
            for job in self._jobs.values():  # a double click, or a second tab
                if job.order == order and job.state in UNFINISHED:
                    return job
            old = self._jobs.get(replaces)
            if old and old.order == order and old.state in ("refused", "cancelled"):
                job = AppJob(old.id, order, old.folder, old.created)
            else:
                if old:
                    self.remove(old.id)
                job = AppJob(secrets.token_hex(6), order, self._folder_for(order), time.time())
            self._start(job)
            return job

    def cancel(self, key: str) -> None:
        """Stop a job. What it has done is kept, so that it can go on."""
        with self._lock:
            if (job := self.get(key)).state in UNFINISHED:
                self._set(job, "cancelled")
                self._kill(key)

    def remove(self, key: str) -> None:
        """Take a job off the page, with its half-done work. What it finished stays."""
        with self._lock:
            self.cancel(key)
            job = self._jobs.pop(key)
            (self._files / f"{key}.json").unlink(missing_ok=True)
            shutil.rmtree(self._files / key, ignore_errors=True)
            if job.folder and job.state != "done":
                _clear_unfinished(Path(job.folder))

    def close(self) -> None:
        """Stop all work, which goes on at the next start."""
        with self._lock:
            self._closed = True
            for key in list(self._processes):
                self._kill(key)

    def _folder_for(self, order: AnyOrder) -> str:
        parent = self._home.folder
        match order:
            case SurveyOrder():
                name = order.name.strip() or Path((order.imagery or [""])[0]).stem
                parent = Path(order.save_in or parent)
            case PracticeOrder():
                name = order.name
            case PackOrder():
                parent, name = Path(order.survey), "crew pack"
            case ChangesOrder():
                name = f"{Path(order.earlier or '').name} - {Path(order.survey).name}"
            case TeachOrder():
                name = f"{Path(order.survey).name} taught"
            case _:
                return ""
        taken = [job.folder for job in self._jobs.values()]
        own = (self._home.models, self._home.practice)
        return str(free_folder(parent, name, [*taken, *map(str, own)]))

    def _start(self, job: AppJob) -> None:
        self._set(job, "waiting")
        self._jobs[job.id], self._paces[job.id] = job, Pace()
        threading.Thread(target=self._run, args=(job,), daemon=True).start()

    def _set(self, job: AppJob, state: str) -> None:
        job.state = state
        write_json(self._files / f"{job.id}.json", msgspec.to_builtins(job))

    def _kill(self, key: str) -> None:
        if process := self._processes.pop(key, None):
            process.kill()  # every output is staged, and long work keeps a journal
            process.wait()

    def _run(self, job: AppJob) -> None:
        with self._turn if job.order.slow else nullcontext():
            try:
                outcome = self._work(job)
            except OSError as error:
                outcome = {"refusal": f"The job could not be run ({error})."}
            with self._lock:
                if self._closed or job.state not in UNFINISHED:
                    return
                self._processes.pop(job.id, None)
                if outcome is None:  # not stored, since a shutdown may end the worker first
                    job.outcome, job.state = {"refusal": _DIED}, "refused"
                    return
                try:
                    job.outcome = outcome
                    self._set(job, "refused" if "refusal" in outcome else "done")
                    if job.folder and (Path(job.folder) / SURVEY_FILE).exists():
                        self._home.remember(Path(job.folder))
                except (OSError, WiltwatchError) as error:  # the page must still hear of it
                    logging.getLogger("wiltwatch").warning("%s", error)

    def _work(self, job: AppJob) -> dict[str, Any] | None:
        """Run the worker, which prints a line of JSON for each report and one for its outcome."""
        with self._lock, (self._home.state / "log.txt").open("ab") as log:
            if self._closed or job.state != "waiting":
                return None
            job.state, pace, outcome = "running", self._paces[job.id], None
            process = self._processes[job.id] = subprocess.Popen(
                [*self._worker, self._home.folder, self._files / f"{job.id}.json"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                **_APART,
            )
        with process:
            for line in process.stdout or ():
                with suppress(ValueError):  # the last line of a killed worker may be cut short
                    if isinstance(said := json.loads(line), dict):
                        outcome = said
                    else:
                        label, done, total = said
                        pace.note(label, done, total, time.monotonic())
        return outcome


def _clear_unfinished(folder: Path) -> None:
    """Remove the hidden files of an unfinished job, and its folder if nothing else is in it."""
    with suppress(OSError):
        for pattern in (".partial-*", ".unfinished-survey*", ".survey.lock"):
            for path in folder.glob(pattern):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        folder.rmdir()
