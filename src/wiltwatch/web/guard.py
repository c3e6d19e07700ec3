"""Keep other web sites, and other people on the computer, away from the local server."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guarded(app: ASGIApp, port: int, token: str) -> ASGIApp:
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
        refusal = PlainTextResponse("Open the address that wiltwatch printed.", 403)
        await (app if allowed else refusal)(scope, receive, send_with_headers)

    return guard
