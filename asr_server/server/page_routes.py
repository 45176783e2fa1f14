"""The page at /, from files in the package."""

import mimetypes

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

_HEADERS = {
    # Nothing from elsewhere, and no inline script, should text ever be taken for markup.
    "Content-Security-Policy": "default-src 'self'; media-src 'self' blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def page_routes() -> APIRouter:
    mimetypes.add_type("text/javascript", ".js")  # the registry of Windows may say text/plain
    router = APIRouter(include_in_schema=False)
    files = StaticFiles(packages=[("asr_server.server", "page")])

    @router.get("/page/{name}")
    async def part(name: str, http: Request) -> Response:
        response = await files.get_response(name, http.scope)
        response.headers.update(_HEADERS)
        return response

    @router.get("/")
    async def index(http: Request) -> Response:
        return await part("index.html", http)

    return router
