"""The start page's HTTP interface. `web/serving.py` runs it and guards it."""

import json
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from wiltwatch.errors import WiltwatchError
from wiltwatch.sheets.vocabulary import CHINESE
from wiltwatch.web.app import disks
from wiltwatch.web.app.home import SURVEY_FILE, Home, key_of
from wiltwatch.web.app.jobs import AppJob, Jobs, Pace
from wiltwatch.web.app.orders import LABELS, VIDEO_SUFFIXES, AnyOrder
from wiltwatch.web.app.refusals import for_page
from wiltwatch.web.app.reviews import Reviews
from wiltwatch.web.words import all_words

STATIC = Path(__file__).with_name("static")
SHARED = Path(__file__).parents[1] / "review/static"
MAX_BODY_BYTES = 4_000_000
_remembered = lru_cache(4096)(for_page)  # the page asks for its jobs again and again


class _Asked(msgspec.Struct):
    survey: str = ""
    job: str = ""
    path: str = ""
    suffixes: list[str] = []
    order: AnyOrder | None = None


class _Routes:
    """Each public method is a route, and runs on a worker thread.

    Those that read surveys import their work late, so that the page shows before NumPy has loaded.
    """

    def __init__(
        self,
        home: Home,
        jobs: Jobs,
        reviews: Reviews,
        needs: Callable[[], str],
        stop: threading.Event,
    ) -> None:
        self._home, self._jobs, self._reviews = home, jobs, reviews
        self._needs, self._stop = needs, stop

    def words(self, asked: _Asked) -> object:
        return {"en": {}, "zh": all_words("app"), "terms": CHINESE}

    def opening(self, asked: _Asked) -> object:
        return {
            "home": str(self._home.folder),
            "practice": str(self._home.practice),
            "labels": LABELS,
            "videos": sorted(VIDEO_SUFFIXES),
            "firstVisit": not self._home.surveys(),
        }

    def surveys(self, asked: _Asked) -> object:
        from wiltwatch.web.app.surveys import describe

        found = sorted(map(describe, self._home.surveys()), key=lambda s: s["created"])
        return {
            "surveys": found[::-1],
            "models": self._home.taught_models(),
            "teachingNeeds": self._needs(),
        }

    def overview(self, asked: _Asked) -> Response:
        from wiltwatch.web.app.surveys import overview

        jpeg = overview(self._folder(asked.survey))
        return Response(jpeg, 200 if jpeg else 204, media_type="image/jpeg")

    def report(self, asked: _Asked) -> Response:
        from wiltwatch.store.survey import open_survey
        from wiltwatch.web.review.server import report_page

        with open_survey(self._folder(asked.survey)) as survey:
            return report_page(survey)

    def jobs(self, asked: _Asked) -> object:
        return [_shown(job, pace) for job, pace in self._jobs.all()]

    def folder(self, asked: _Asked) -> object:
        own = [path for path in (self._home.folder, self._home.practice) if path.is_dir()]
        places = [*disks.places(), *({"name": path.name, "path": str(path)} for path in own)]
        return disks.list_folder(asked.path or str(Path.home()), asked.suffixes) | {
            "places": places
        }

    def start(self, asked: _Asked) -> object:
        if not (order := asked.order):
            raise WiltwatchError("That request names no job.")
        for path in order.paths():
            disks.local_path(path)
        for survey in filter(None, (getattr(order, name, "") for name in ("survey", "earlier"))):
            self._reviews.close(Path(survey))
        return self._jobs.submit(order, asked.job).id

    def cancel(self, asked: _Asked) -> None:
        self._jobs.cancel(asked.job)

    def remove(self, asked: _Asked) -> None:
        self._jobs.remove(asked.job)

    def add(self, asked: _Asked) -> object:
        path = disks.local_path(asked.path).resolve()
        folder = path.parent if path.name == SURVEY_FILE else path
        if not (folder / SURVEY_FILE).is_file():
            raise WiltwatchError(f"{folder} holds no survey. Choose a folder with {SURVEY_FILE}.")
        self._home.remember(folder)
        return key_of(folder)

    def review(self, asked: _Asked) -> object:
        """Open a review page afresh, and return what is wrong with its imagery."""
        self._reviews.close(folder := self._folder(asked.survey))
        with self._reviews.using(folder) as page:
            return for_page(page.trouble, (), [str(folder)]) if page.trouble else None

    def show(self, asked: _Asked) -> None:
        folder = Path(self._jobs.get(asked.job).folder) if asked.job else self._folder(asked.survey)
        self._reviews.close(folder)
        disks.show_folder(folder)

    def quit(self, asked: _Asked) -> None:
        self._stop.set()

    def _folder(self, key: str) -> Path:
        for folder in self._home.surveys():
            if key_of(folder) == key:
                return folder
        raise WiltwatchError("That survey has been moved. Open it again from the start page.")


_READS = ("words", "opening", "surveys", "overview", "report", "jobs")


def create_app(
    home: Home, jobs: Jobs, reviews: Reviews, needs: Callable[[], str], stop: threading.Event
) -> ASGIApp:
    """Return the page with its routes. `needs` says what teaching lacks, and Quit sets `stop`."""
    answers = _Routes(home, jobs, reviews, needs, stop)
    folders: dict[str, Path] = {}

    async def review(scope: Scope, receive: Receive, send: Send) -> None:
        key, stack = scope["path_params"]["key"], ExitStack()
        try:
            if key not in folders:
                folders[key] = await run_in_threadpool(answers._folder, key)
            page = await run_in_threadpool(stack.enter_context, reviews.using(folders[key]))
        except WiltwatchError:
            if not scope["path"].endswith("/"):
                raise
            await RedirectResponse(f"../../#{key}")(scope, receive, send)
            return
        try:
            await page.app(scope, receive, send)
        finally:
            await run_in_threadpool(stack.close)

    def refuse(request: Request, error: Exception) -> Response:
        message = error.args[0] if isinstance(error, WiltwatchError) else str(error)
        return _json(for_page(message, (), getattr(request.state, "paths", ())), 400)

    routes = [
        *(_route(name, getattr(answers, name)) for name in vars(_Routes) if name[0] != "_"),
        Mount("/reviews/{key}", review),
        Mount("/shared", StaticFiles(directory=SHARED)),
        Mount("/", StaticFiles(directory=STATIC, html=True)),
    ]
    handlers = dict.fromkeys((WiltwatchError, OSError), refuse)
    return Starlette(routes=routes, exception_handlers=handlers)


def _route(name: str, answer: Callable[[_Asked], object]) -> Route:
    async def respond(request: Request) -> Response:
        try:
            given = dict(request.query_params) if name in _READS else await _body(request)
            asked = msgspec.convert(given, _Asked)
        except ValueError as error:
            raise WiltwatchError(f"That form cannot be used ({error}).") from error
        request.state.paths = [asked.path, *(asked.order.paths() if asked.order else ())]
        content = await run_in_threadpool(answer, asked)
        return content if isinstance(content, Response) else _json(content)

    return Route(f"/{name}", respond, methods=["GET" if name in _READS else "POST"])


async def _body(request: Request) -> object:
    if int(request.headers.get("content-length", MAX_BODY_BYTES)) >= MAX_BODY_BYTES:
        raise WiltwatchError("Too many files were chosen. Choose their folder instead.")
    return json.loads(await request.body())


def _shown(job: AppJob, pace: Pace) -> dict[str, Any]:
    """Return a job as the page shows it, with each message reworded."""

    def worded(message: str) -> dict[str, Any]:
        return _remembered(message, job.order.__struct_fields__, paths)

    outcome, paths = dict(job.outcome), (*job.order.paths(), job.folder)
    outcome["notes"] = [worded(note) for note in outcome.get("notes", ())]
    outcome["problems"] = [[row, worded(f"{p}.")] for row, p in outcome.get("problems", ())]
    if "refusal" in outcome:
        outcome["refusal"] = worded(outcome["refusal"])
    made = {"key": key_of(job.folder), "name": Path(job.folder).name}
    return msgspec.to_builtins(job) | made | {"outcome": outcome, "pace": pace.shown()}


def _json(content: object, status: int = 200) -> Response:
    # The standard library's, since a file's name need not be valid Unicode.
    return Response(json.dumps(content), status, media_type="application/json")
