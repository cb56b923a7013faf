"""Who may ask: only a browser that knows the token, and that calls this machine by a local name."""

from __future__ import annotations

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wattspan._viewer.assets import PLOTLY_STYLE

# Any port, as an SSH tunnel may end on another. A page of another site that resolves its own name
# to loopback still sends that name.
LOCAL_HOST = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::([0-9]{1,5}))?", re.IGNORECASE)

HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {PLOTLY_STYLE}; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Guard:
    """ASGI middleware in front of everything, static files too."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    def _is_token(self, offered: str | None) -> bool:
        return secrets.compare_digest(
            (offered or "").encode(errors="replace"), self._token.encode()
        )

    def _admit(self, request: Request) -> tuple[Response | None, str | None]:
        """A refusal, or else the cookie to set, if any."""
        host = LOCAL_HOST.fullmatch(request.headers.get("host", ""))
        if not host:
            return PlainTextResponse("The viewer answers only to localhost.", 403), None
        # Browsers share cookies between ports, and two viewers may be open at once.
        name = f"wattspan-{host[1] or 80}"
        in_address = self._is_token(request.query_params.get("token"))
        if not in_address and not self._is_token(request.cookies.get(name)):
            advice = "Open the URL that wattspan view printed: it holds the token."
            return PlainTextResponse(advice, 403), None
        if request.method not in ("GET", "HEAD"):
            return PlainTextResponse("The viewer only reads.", 405, {"allow": "GET, HEAD"}), None
        return None, f"{name}={self._token}; Path=/; HttpOnly; SameSite=Lax" if in_address else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal, cookie = self._admit(Request(scope))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
                if cookie:
                    headers.append("set-cookie", cookie)
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_headers)
