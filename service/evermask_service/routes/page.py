"""The web page, and what only a browser needs."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Response, UploadFile
from fastapi import Path as InPath
from fastapi.responses import FileResponse

from evermask import limits
from evermask.errors import NotFound
from evermask_service.backend import TheBackend
from evermask_service.viewer import as_jpeg
from evermask_worker.picture import displayed
from evermask_worker.pixel_threads import off_loop

router = APIRouter(tags=["page"])
FILES = {path.name: path for path in (Path(__file__).parents[1] / "page").iterdir()}
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-cache",
}


class Jpeg(Response):
    media_type = "image/jpeg"


@router.get("/", include_in_schema=False)
async def page() -> Response:
    return await page_file("index.html")


@router.get("/page/{name}", include_in_schema=False)
async def page_file(name: str) -> Response:
    if name not in FILES:
        raise NotFound("The page has no such file.")
    return FileResponse(FILES[name], headers=HEADERS, media_type=TYPES[FILES[name].suffix])


@router.post("/images/preview", response_class=Jpeg)
async def preview_image(backend: TheBackend, image: UploadFile) -> Response:
    """The picture as the server sees it, at up to 4,096 pixels a side. `X-Size` has its full width and height."""
    with backend.requests.place(), backend.files.place((image.size or 0) // limits.MIB):
        return await off_loop(_preview, await image.read())


@router.get("/videos/{id}/frames/{index}", response_class=Jpeg)
async def video_frame(backend: TheBackend, id: str, index: Annotated[int, InPath(ge=0)]) -> Response:
    """A frame as the tracker sees it, at up to 4,096 pixels a side."""
    with backend.requests.place():
        return Jpeg(await off_loop(backend.viewer.frame, id, index))


def _preview(file: bytes) -> Response:
    image, (width, height) = displayed(file)
    return Jpeg(as_jpeg(image), headers={"X-Size": f"{width}x{height}"})
