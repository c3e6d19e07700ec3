"""The review page's HTTP interface. Everything lies under a secret path, on loopback."""

import mimetypes
import secrets
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import msgspec
import shapely
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.sampling.sample import accuracy
from wiltwatch.store.records import OVERVIEW
from wiltwatch.store.survey import Survey
from wiltwatch.web.review import state
from wiltwatch.web.review.decisions import AnyDecision, Index, Number, Search, decide
from wiltwatch.web.review.tiles import MAX_LEVEL, TILE, Tiles
from wiltwatch.web.words import review_words

STATIC = Path(__file__).with_name("static")
_MAX_BODY_BYTES = 10_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Query(msgspec.Struct):
    since: Number = 0
    tree: Number = OVERVIEW
    tab: Annotated[str, msgspec.Meta(max_length=40)] = ""
    level: Annotated[int, msgspec.Meta(ge=0, le=MAX_LEVEL)] = 0
    column: Index = 0
    row: Index = 0


class _Review:
    """The routes. Those that are not `async` run on worker threads."""

    def __init__(self, survey: Survey, tiles: Tiles | str, report: Callable[[], Path]) -> None:
        self._survey, self._report = survey, report
        self._tiles = tiles if isinstance(tiles, Tiles) else None
        self._trouble = tiles if isinstance(tiles, str) else ""

    def opening(self, request: Request) -> Response:
        tiles = self._tiles and {"size": TILE, "pixel": self._tiles.resolution, "top": MAX_LEVEL}
        return _json(state.opening(self._survey) | {"tiles": tiles, "trouble": self._trouble})

    def words(self, request: Request) -> Response:
        return _json(review_words(self._survey.settings.unit))

    def changes(self, request: Request) -> Response:
        return _json(state.changes(self._survey, _query(request).since))

    def history(self, request: Request) -> Response:
        return _json(state.history(self._survey, _query(request).tree))

    def accuracy(self, request: Request) -> Response:
        figures = accuracy(self._survey)
        return _json(figures and asdict(figures))

    async def decide(self, request: Request) -> Response:
        if int(request.headers.get("content-length", _MAX_BODY_BYTES)) >= _MAX_BODY_BYTES:
            raise WiltwatchError("That request is too long to be a decision.")
        query, decision = (
            _query(request),
            msgspec.json.decode(await request.body(), type=AnyDecision),
        )
        if isinstance(decision, Search) and not self._tiles:
            raise WiltwatchError("A plot can be searched only with the imagery at hand.")
        events = await run_in_threadpool(decide, self._survey, decision, query.tab)
        changes = await run_in_threadpool(state.changes, self._survey, query.since)
        return _json(changes | {"tree": events[0].tree})

    def picture(self, request: Request) -> Response:
        key = _query(request).tree
        picture = self._survey.picture(key)
        if not picture and self._tiles and len(trees := self._survey.candidates([key])):
            picture = self._tiles.crown(shapely.bounds(trees.outlines[0]))
        return _jpeg(picture.jpeg, picture.bounds) if picture else Response(status_code=204)

    def tile(self, request: Request) -> Response:
        if not self._tiles:
            return Response(status_code=204)
        query = _query(request)
        picture = self._tiles.tile(query.level, query.column, query.row)
        return _jpeg(picture.jpeg, picture.bounds)

    def report(self, request: Request) -> Response:
        # The report is one file with its own policy; here it also gets no access to this origin.
        policy = "sandbox allow-scripts allow-modals; frame-ancestors 'none'"
        return HTMLResponse(
            self._report().read_bytes(), headers={"Content-Security-Policy": policy}
        )


def create_app(
    survey: Survey, tiles: Tiles | str, report: Callable[[], Path], port: int, token: str
) -> ASGIApp:
    """Return the application.

    Args:
        survey: What is reviewed.
        tiles: The imagery, or else why it cannot be shown.
        report: Brings the report up to date and returns its file.
        port: The loopback port; requests for any other host are refused.
        token: The secret first part of every path.
    """
    for suffix, kind in ((".js", "text/javascript"), (".css", "text/css")):
        mimetypes.add_type(kind, suffix)  # Windows' registry often has them wrong
    review = _Review(survey, tiles, report)
    reads = ("opening", "words", "changes", "history", "accuracy", "picture", "tile", "report")
    routes = [
        *(Route(f"/{name}", getattr(review, name)) for name in reads),
        Route("/decide", review.decide, methods=["POST"]),
        Mount("/", StaticFiles(directory=STATIC, html=True)),
    ]
    handlers = dict.fromkeys((WiltwatchError, msgspec.DecodeError), _refusal)
    app = Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers)
    return _guarded(app, port, token)


def _guarded(app: ASGIApp, port: int, token: str) -> ASGIApp:
    """Refuse other sites: by Host against DNS rebinding, by Origin, and by the token."""
    hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        headers = Headers(scope=scope)
        own = f"http://{headers.get('host')}"
        given = scope["path"][1:].partition("/")[0]
        allowed = (
            headers.get("host") in hosts
            and headers.get("origin", own) == own
            and secrets.compare_digest(given.encode(errors="replace"), token.encode())
        )
        refusal = PlainTextResponse("Open the address that `wiltwatch review` printed.", 403)
        await (app if allowed else refusal)(scope, receive, send_with_headers)

    return guard


def _query(request: Request) -> _Query:
    return msgspec.convert(dict(request.query_params), _Query, strict=False)


def _json(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


def _jpeg(jpeg: bytes, bounds: tuple[float, ...]) -> Response:
    return Response(jpeg, headers={"Bounds": ",".join(map(str, bounds))}, media_type="image/jpeg")


def _refusal(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400)
