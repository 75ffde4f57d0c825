"""The page at /ui/. Its files hold no data: it gets all of that from the API, with the visitor's key."""

from importlib.resources import files
from pathlib import PurePath

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from neuro_net.context import Caller
from neuro_net.transports.http.endpoint import Endpoint

# Not from `mimetypes`, which on Windows takes whatever the registry says of .js.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def endpoints() -> list[Endpoint]:
    contents = {
        each.name: (each.read_bytes(), media_type)
        for each in (files(__name__) / "static").iterdir()
        if (media_type := _MEDIA_TYPES.get(PurePath(each.name).suffix))
    }

    async def send(request: Request, caller: Caller) -> Response:
        if (found := contents.get(request.path_params["file"] or "index.html")) is None:
            raise HTTPException(404)
        return Response(found[0], headers=_HEADERS, media_type=found[1])

    summary = "The page on which to chat with networks and watch them run."
    return [Endpoint("GET", "/ui/{file:path}", send, summary, str, media_type="text/html", public=True)]
