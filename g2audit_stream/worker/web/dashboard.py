"""Routes for the dashboard's files. They hold no data: the page reads that from the API."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

router = APIRouter(include_in_schema=False)

_FILES = StaticFiles(directory=Path(__file__).parent / "static")


@router.api_route("/", methods=["GET", "HEAD"])
async def page(request: Request) -> Response:
    return await _FILES.get_response("index.html", request.scope)


@router.api_route("/static/{path:path}", methods=["GET", "HEAD"])
async def file(path: str, request: Request) -> Response:
    return await _FILES.get_response(path, request.scope)
