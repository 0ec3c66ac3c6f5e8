"""Who may ask: whoever has the token or, with none set, programs and pages of this machine."""

import base64
import hashlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from aiohttp import web

from ..schemas.errors import GinghamError
from ..schemas.settings import HttpSettings
from .routes import HttpError

READS = ("GET", "HEAD")


class Guard:
    def __init__(self, http: HttpSettings) -> None:
        if not http.token and not (is_loopback(http.host) and is_loopback(_host_in(http.url))):
            exposed = http.advertised_url if is_loopback(http.host) else http.address
            raise GinghamError(
                f"other machines could reach {exposed}, so it needs a token. Set GINGHAM_HTTP_TOKEN to a "
                "long random string, the same on every worker, or serve on 127.0.0.1."
            )
        if http.token and not (http.token.isprintable() and http.token == http.token.strip()):
            raise GinghamError("http.token holds a line break, or a space at one end. Take that out.")
        self._digest = _digest(http.token.encode()) if http.token else None

    def check(self, request: web.Request) -> None:
        if refusal := self.refusal(request):
            raise refusal

    def refusal(self, request: web.Request) -> HttpError | None:
        if self._digest:
            if not hmac.compare_digest(_digest(_token_in(request)), self._digest):
                return HttpError(401, "this worker needs its token. Send `Authorization: Bearer TOKEN`.")
        # A page elsewhere can point its own name at 127.0.0.1, but the browser then sends that name.
        elif not is_loopback(_host_in(f"//{request.headers.get('Host', 'localhost')}")):
            return HttpError(403, "without a token, this worker answers only as localhost. Set http.token.")
        if request.method not in READS and _is_cross_origin(request):
            return HttpError(403, "a page from another origin may not write here. Send it from a server.")
        return None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _digest(token: bytes) -> bytes:
    """Of one length, so that a comparison's time tells nothing."""
    return hashlib.sha256(token).digest()


def _token_in(request: web.Request) -> bytes:
    """A bearer token or, from a browser's prompt, the password of any user."""
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    given = credentials.strip().encode(errors="surrogateescape")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(given).partition(b":")[2]
        except ValueError:
            return b""
    return given if scheme.lower() == "bearer" else b""


def _is_cross_origin(request: web.Request) -> bool:
    """Browsers say where a request comes from, in one header or the other, and other programs in neither."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("Host")
