"""The web app, and serving it on loopback."""

from __future__ import annotations

import errno
import gzip
import hashlib
import os
import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from wattspan._viewer.access import Guard
from wattspan._viewer.api import QUERIES, BadQueryError, describe, prepare_timing
from wattspan._viewer.assets import STATIC, plotly_gzipped
from wattspan._viewer.folder import NoSuchRunError, RunFolder
from wattspan._viewer.replies import encode

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8642
PAGES = ["/", "/charts", "/timing", "/diff", "/tradeoff"]
LIMIT_BYTES = 2_000_000


async def _page(request: Request) -> Response:
    asked, folder = request.query_params, request.app.state.folder
    is_timing = request.url.path == "/timing"
    ahead = BackgroundTask(prepare_timing, folder, asked) if is_timing else None
    return FileResponse(STATIC / "index.html", background=ahead)


def _plotly(request: Request) -> Response:
    script = plotly_gzipped()
    tag = f'"{hashlib.sha256(script).hexdigest()[:32]}"'
    headers = {"etag": tag, "cache-control": "private, no-cache"}
    if request.headers.get("if-none-match") == tag:
        return Response(None, 304, headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers["content-encoding"] = "gzip"
    else:
        script = gzip.decompress(script)
    return Response(script, 200, headers, "text/javascript")


def _query(request: Request) -> Response:
    """A run that cannot be shown is an answer, not a failure of the request."""
    query = QUERIES.get(request.path_params["name"])
    if query is None:
        return PlainTextResponse("Not Found", 404)
    try:
        body = query(request.app.state.folder, request.query_params).encode()
        if len(body) > LIMIT_BYTES:
            raise ValueError("this is too much to show at once")
    except BadQueryError as error:
        return PlainTextResponse(str(error), 400)
    except NoSuchRunError as error:
        return PlainTextResponse(str(error), 404)
    except (OSError, ValueError) as error:
        body = encode({"error": describe(error)}).encode()
    return Response(body, media_type="application/json")


def make_app(folder: Path, token: str) -> Starlette:
    routes = [
        *(Route(path, _page) for path in PAGES),
        Route("/api/{name}", _query),
        Route("/static/plotly.js", _plotly),
        # Installers may link each file to their cache.
        Mount("/static", StaticFiles(directory=STATIC, follow_symlink=True)),
    ]
    app = Starlette(routes=routes, middleware=[Middleware(Guard, token=token)])
    app.state.folder = RunFolder(folder)
    return app


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(0)
        cause = os.strerror(error.errno or 0)
        raise ValueError(f"cannot listen on port {port}: {cause}; --port 0 picks one") from error


def serve(folder: Path, port: int | None, announce: Callable[[str, int], None]) -> None:
    """Until interrupted. `announce` gets the URL and the port as soon as they can be used."""
    token = secrets.token_hex(24)
    config = uvicorn.Config(
        make_app(folder, token),
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    with _listen(port) as listener:
        # Connections inherit this. Without it, a small reply waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = listener.getsockname()[1]
        threading.Thread(target=plotly_gzipped, daemon=True).start()
        announce(f"http://{LOOPBACK}:{port}/?token={token}", port)
        uvicorn.Server(config).run([listener])
