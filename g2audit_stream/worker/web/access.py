"""Who may ask: bearer tokens, and on loopback, nobody but this machine's programs and our page."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from g2audit_stream.errors import BadInput
from g2audit_stream.settings import Settings

_TOKEN_CHARACTERS = 16
# These hold no audit's data. The page asks for a token when the API does.
_OPEN_PATHS = ("/", "/healthz", "/readyz")
_OPEN_PREFIX = "/static/"
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def check_access(settings: Settings) -> None:
    if not settings.token and not _is_loopback(settings.host):
        raise BadInput(f"listening on {settings.host} needs a bearer token: set G2AUDIT_TOKEN")
    if not settings.token and not _is_loopback(urlsplit(settings.url).hostname or ""):
        raise BadInput("a public_url beyond loopback needs a bearer token: set G2AUDIT_TOKEN")
    if settings.read_token and settings.token in (None, settings.read_token):
        raise BadInput("G2AUDIT_READ_TOKEN needs a different G2AUDIT_TOKEN beside it")
    for token in filter(None, (settings.token, settings.read_token)):
        if len(token) < _TOKEN_CHARACTERS:
            raise BadInput(
                f"a token needs {_TOKEN_CHARACTERS} characters: try `openssl rand -hex 24`"
            )
        if token.get_secret_value()[-1].isspace():
            raise BadInput("a token cannot end with white space, which HTTP drops")


class Access:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._public = urlsplit(settings.url)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._refusal(scope) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers, settings = Headers(scope=scope), self._settings
        host, reads = headers.get("host", ""), scope["method"] in ("GET", "HEAD")
        # Another page can point a name of its own at loopback, and is then of the same origin.
        if not settings.token and not _is_loopback(_name_in(host)):
            return _refuse(403, "unknown Host: use localhost, or set a token")
        if reads and (scope["path"] in _OPEN_PATHS or scope["path"].startswith(_OPEN_PREFIX)):
            return None
        origin = headers.get("origin")
        if origin and origin.partition("://")[2] not in (host, self._public.netloc):
            return _refuse(403, "requests from other web pages are refused")
        if not settings.token:
            return None
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if _matches(offered, settings.token):
                return None
            if _matches(offered, settings.read_token):
                return None if reads else _refuse(403, "this token is read-only")
        return _refuse(401, "send a token as `Authorization: Bearer TOKEN`")


def _name_in(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _matches(offered: str, token: SecretStr | None) -> bool:
    secret = token.get_secret_value().encode() if token else None
    return secret is not None and hmac.compare_digest(offered.encode("latin-1"), secret)


def _refuse(status: int, detail: str) -> JSONResponse:
    challenge = {"www-authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"detail": detail}, status, challenge)
