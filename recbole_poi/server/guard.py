"""What every request passes before it is parsed: the token, and the limit on its size."""

import hmac
import logging
from urllib.parse import parse_qs

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recbole_poi.errors import without_its_message

MAX_BODY = 1 << 20
_OPEN = ("/health", "/openapi.json")
_TOO_LARGE = f"The body is over {MAX_BODY:,} bytes. Send fewer check-ins at a time."

logger = logging.getLogger(__name__)


def link_key(token: str) -> str:
    """For a browser's address bar. It allows reading alone, and does not give the token away."""
    return hmac.new(token.encode(), b"link", "sha256").hexdigest()[:32]


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self._token, self._key = app, token.encode(), link_key(token).encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, size = dict(scope["headers"]), 0
        if scope["path"] not in _OPEN and not self._allows(scope, headers):
            detail = (
                "Give the header `Authorization: Bearer TOKEN` or, in a browser, open the link that `serve` printed."
            )
            return await JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        if int(headers.get(b"content-length", 0)) > MAX_BODY:
            return await JSONResponse({"detail": _TOO_LARGE}, 413)(scope, receive, send)
        if scope["method"] == "POST" and b"json" not in headers.get(b"content-type", b"").lower():
            detail = "Send JSON, with the header `Content-Type: application/json`."
            return await JSONResponse({"detail": detail}, 415)(scope, receive, send)

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY:
                raise HTTPException(413, _TOO_LARGE)
            return message

        try:
            return await self.app(scope, limited, send)
        except Exception as error:
            logger.error("A request failed. %s", without_its_message(error))
            return await JSONResponse({"detail": "The server failed. Its log says where."}, 500)(scope, receive, send)

    def _allows(self, scope: Scope, headers: dict[bytes, bytes]) -> bool:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._token):
            return True
        keys = parse_qs(scope["query_string"].decode("latin-1")).get("key", []) if scope["method"] == "GET" else []
        return any(hmac.compare_digest(key.encode(), self._key) for key in keys)
