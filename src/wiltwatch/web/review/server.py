"""The review page's HTTP interface. `web/serving.py` runs it and guards it."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.sampling.sample import accuracy
from wiltwatch.store.records import Picture
from wiltwatch.store.survey import Survey
from wiltwatch.survey.display.ground import MAX_LEVEL
from wiltwatch.web.report.render import render_report
from wiltwatch.web.review import state
from wiltwatch.web.review.boxes import propose_box
from wiltwatch.web.review.decisions import (
    Add,
    AddInPhoto,
    AnyDecision,
    Decision,
    Index,
    Number,
    Search,
    decide,
)
from wiltwatch.web.review.imagery import PageImagery
from wiltwatch.web.words import in_both_languages, review_words

STATIC = Path(__file__).with_name("static")
_MAX_BODY_BYTES = 10_000
_Coordinate = Annotated[float, msgspec.Meta(gt=-1e9, lt=1e9)]


class _Query(msgspec.Struct):
    since: Number = 0
    tree: Number = 0
    tab: Annotated[str, msgspec.Meta(max_length=40)] = ""
    earlier: bool = False
    photo: Number | None = None
    level: Annotated[int, msgspec.Meta(ge=0, le=MAX_LEVEL)] = 0
    column: Index = 0
    row: Index = 0
    x: _Coordinate = 0
    y: _Coordinate = 0


class _Reads:
    """The routes that change nothing. Each public method is one, and runs on a worker thread."""

    def __init__(self, survey: Survey, imagery: PageImagery) -> None:
        self._survey, self._imagery = survey, imagery

    def opening(self, query: _Query) -> dict[str, Any]:
        trouble = self._imagery.trouble and in_both_languages("tree", self._imagery.trouble)
        return state.opening(self._survey) | self._imagery.facts() | {"trouble": trouble}

    def words(self, query: _Query) -> object:
        return review_words(self._survey.settings.unit)

    def changes(self, query: _Query) -> object:
        return state.changes(self._survey, query.since)

    def card(self, query: _Query) -> object:
        card = state.card(self._survey, query.tree)
        return card and card | {"shownIn": self._imagery.views(query.tree)}

    def layers(self, query: _Query) -> object:
        return state.layers(self._survey)

    def accuracy(self, query: _Query) -> object:
        figures = accuracy(self._survey)
        return figures and asdict(figures)

    def proposal(self, query: _Query) -> object:
        if query.photo is None:
            return propose_box(self._survey, self._imagery.ground, query.x, query.y)
        return self._imagery.propose_in_photo(query.photo, query.x, query.y)

    def boxes(self, query: _Query) -> object:
        return self._imagery.boxes_in_photo(query.photo or 0)

    def picture(self, query: _Query) -> Response:
        if query.photo is not None and query.tree:
            return _jpeg(self._imagery.view(query.tree, query.photo))
        if query.photo is not None:
            return _jpeg(self._imagery.photo(query.photo))
        if query.tree:
            return _jpeg(self._imagery.crown(query.tree, query.earlier))
        return _jpeg(self._imagery.overview(query.earlier))

    def tile(self, query: _Query) -> Response:
        return _jpeg(self._imagery.tile(query.level, query.column, query.row, query.earlier))


def create_app(survey: Survey, imagery: PageImagery) -> ASGIApp:
    """Return the page with its routes. Its URLs are relative, so it can be mounted at any path."""

    def store(decision: Decision, query: _Query) -> Response:
        if isinstance(decision, Search) and not imagery.ground:
            raise WiltwatchError("A plot can be searched only with the imagery at hand.")
        if isinstance(decision, AddInPhoto):
            box, height = imagery.to_map(decision.photo, decision.box)
            decision = Add(box, decision.name, height)
        first = decide(survey, decision, query.tab)[0]
        if first.tree and first.outline:
            imagery.keep_crown(first.tree)
        return _json(state.changes(survey, query.since) | {"tree": first.tree})

    async def post(request: Request) -> Response:
        if int(request.headers.get("content-length", _MAX_BODY_BYTES)) >= _MAX_BODY_BYTES:
            raise WiltwatchError("That request is too long to be a decision.")
        decision = msgspec.json.decode(await request.body(), type=AnyDecision)
        return await run_in_threadpool(store, decision, _query(request))

    def refuse(request: Request, error: Exception) -> Response:
        return _json(in_both_languages(survey.settings.unit, str(error)), 400)

    reads = _Reads(survey, imagery)
    routes = [
        *(_route(name, getattr(reads, name)) for name in vars(_Reads) if name[0] != "_"),
        Route("/decide", post, methods=["POST"]),
        Route("/report", lambda request: report_page(survey)),
        Mount("/", StaticFiles(directory=STATIC, html=True)),
    ]
    handlers = dict.fromkeys((WiltwatchError, msgspec.DecodeError), refuse)
    return Starlette(routes=routes, exception_handlers=handlers)


def report_page(survey: Survey) -> Response:
    """Return the report. It is one file with its own policy, and gets no access to this origin."""
    if survey.settings.pictures:
        raise WiltwatchError("Plain pictures have no report.")
    policy = "sandbox allow-scripts allow-modals; frame-ancestors 'none'"
    page = render_report(survey, survey.name).encode(errors="replace")
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})


def _route(name: str, read: Callable[[_Query], object]) -> Route:
    def answer(request: Request) -> Response:
        content = read(_query(request))
        return content if isinstance(content, Response) else _json(content)

    return Route(f"/{name}", answer)


def _query(request: Request) -> _Query:
    return msgspec.convert(dict(request.query_params), _Query, strict=False)


def _json(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def _jpeg(picture: Picture | None) -> Response:
    if picture is None:
        return Response(status_code=204)
    bounds = ",".join(str(float(edge)) for edge in picture.bounds)
    return Response(picture.jpeg, headers={"Bounds": bounds}, media_type="image/jpeg")
