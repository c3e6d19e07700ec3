"""Run a web server on a thread, for this computer only."""

import mimetypes
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.routing import Mount, Router
from starlette.types import ASGIApp

from wiltwatch.errors import WiltwatchError
from wiltwatch.web.guard import guarded


@contextmanager
def serving(app: ASGIApp, port: int = 0) -> Iterator[str]:
    """Serve an application under a secret path on loopback until the block ends. Yield its URL."""
    for suffix, kind in ((".js", "text/javascript"), (".css", "text/css")):
        mimetypes.add_type(kind, suffix)  # Windows' registry often has them wrong
    with _listen(port) as listener:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(18)
        with _running(guarded(Router([Mount(f"/{token}", app)]), port, token), listener):
            yield f"http://127.0.0.1:{port}/{token}/"


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise WiltwatchError(f"Port {port} cannot be used ({error}). Leave out --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small replies wait 40 ms
    return listener


@contextmanager
def _running(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """Serve on a thread. The socket already listens, so early requests wait and none is lost."""
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
