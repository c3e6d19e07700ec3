"""The process that does one job of the app. It prints its progress and outcome as lines of JSON."""

import gc
import json
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, TextIO

import msgspec

from wiltwatch.api.app.work import carry_out
from wiltwatch.errors import WiltwatchError, speak_to_shell
from wiltwatch.web.app.home import Home, read_json
from wiltwatch.web.app.jobs import AppJob

_SECONDS_BETWEEN_REPORTS = 0.25


class _Reporter(threading.Thread):
    """Sends the latest progress at a steady rate, which also shows whether the app still lives."""

    def __init__(self, pipe: TextIO) -> None:
        super().__init__(daemon=True)
        self._pipe, self._latest, self.ended = pipe, ("Starting", 0, 0), threading.Event()

    def progress(self, label: str, done: int, total: int) -> None:
        self._latest = label, int(done), int(total)

    def run(self) -> None:
        while not self.ended.wait(_SECONDS_BETWEEN_REPORTS):
            self.send(self._latest)

    def send(self, value: object) -> None:
        try:
            print(json.dumps(value, default=str), file=self._pipe, flush=True)
        except OSError:  # the app was killed, and its next start resumes the job
            os._exit(1)


def main(home: Home, record: Path) -> None:
    """Do the job that is stored in `record`."""
    reporter = _Reporter(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)  # what libraries print goes to the log
    speak_to_shell()
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    reporter.start()
    job = msgspec.convert(read_json(record, None), AppJob)
    outcome: dict[str, Any]
    try:
        outcome = carry_out(job, home, record.with_suffix(""), reporter.progress)
    except (WiltwatchError, OSError) as error:
        outcome = {"refusal": str(error)}
    except Exception:  # noqa: BLE001 (the page must say something, whatever went wrong)
        traceback.print_exc()
        log = home.state / "log.txt"
        outcome = {"refusal": f"This is a fault in wiltwatch. The details are in {log}."}
    reporter.ended.set()
    reporter.join()
    reporter.send(outcome)
    gc.freeze()  # or exiting would search every loaded library for cycles


if __name__ == "__main__":
    main(Home(Path(sys.argv[1])), Path(sys.argv[2]))
