"""The page at /, from files in the package."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # Nothing from elsewhere, and no inline script, should text ever be taken for markup.
    "Content-Security-Policy": "default-src 'self'; media-src blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    contents = {
        file.name: (file.read_bytes(), kind)
        for file in files("asr_server.server").joinpath("page").iterdir()
        if (kind := _TYPES.get(file.name.rpartition(".")[2]))
    }

    @router.get("/page/{name}")
    async def part(name: str) -> Response:
        if name not in contents:
            raise HTTPException(404)
        return Response(contents[name][0], headers=_HEADERS, media_type=contents[name][1])

    @router.get("/")
    async def index() -> Response:
        return await part("index.html")

    return router
