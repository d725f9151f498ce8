"""The routes of the API."""

import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

import aan_plugin
from aan_plugin.inference.serving import schemas
from aan_plugin.inference.serving.admission import Admission, Ticket
from aan_plugin.inference.serving.bodies import BODY_SECONDS, MEDIA_TYPES, MULTIPART, parse_fields, read_body
from aan_plugin.inference.serving.directions import ServedDirections
from aan_plugin.inference.serving.keys import check_key, key_in_head
from aan_plugin.inference.serving.limits import Limits
from aan_plugin.inference.serving.metrics import Counting, Metrics
from aan_plugin.inference.serving.queueing import HeldAnswer, Workers
from aan_plugin.inference.serving.refusals import add_refusals
from aan_plugin.inference.serving.routes import Routes
from aan_plugin.inference.serving.sites import ANY, KnownSitesOnly
from aan_plugin.inference.serving.uploads import FileTranslation

Route = Callable[[Any, threading.Event], object]


def make_app(directions: ServedDirections, limits: Limits, api_key: str | None, hosts: Collection[str]) -> FastAPI:
    """``hosts`` are the names that `Host` and `Origin` may have beside this machine's, and may hold `ANY`."""
    admission, workers = Admission(limits), Workers(limits.queue)
    metrics = Metrics(directions, admission)
    routes = Routes(directions, api_key is not None, metrics.count_characters)
    files = FileTranslation(directions, limits, metrics.count_characters)
    all_languages, settings = JSONResponse(routes.languages()).body, JSONResponse(routes.settings()).body
    refusals = {
        400: "Bad input",
        403: "A missing or wrong API key, or a Host or Origin that is not allowed",
        408: f"The body took over {BODY_SECONDS} seconds",
        413: f"The request is over {limits.body:,} bytes or {limits.sentences:,} sentences",
        429: "The queue is full",
        503: "The server is stopping",
    }
    app = FastAPI(title="aan serve", summary="LibreTranslate's API", version=aan_plugin.__version__, redoc_url=None)
    app.state.workers = workers
    add_refusals(app)
    app.add_middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])
    if ANY not in hosts:
        app.add_middleware(KnownSitesOnly, hosts)
    app.add_middleware(Counting, metrics)

    async def answer(request: Request, schema: type[BaseModel], route: Route) -> Response:
        """The event loop only admits the request and moves its bytes."""
        request.state.is_uploading = True
        shown_key = key_in_head(request)
        if api_key is not None and shown_key is not None:
            check_key(api_key, shown_key)
        ticket = admission.enter(is_trusted=api_key is None or shown_key is not None)
        try:
            body = await read_body(request, partial(admission.hold_bytes, ticket))
            request.state.is_uploading = False
            query, content_type = request.scope["query_string"], request.headers.get("content-type", "")
            ticket.bytes += len(query)
            read = partial(parse_fields, query, body, content_type)
            found = await workers.run(request, ticket, partial(work, ticket, read, schema, route))
            return HeldAnswer(found, admission, ticket)
        except BaseException:
            admission.leave(ticket)
            raise

    def work(ticket: Ticket, read: Callable[[], dict[str, Any]], schema: type[BaseModel], route: Route) -> bytes:
        fields = read()
        if api_key is not None and not ticket.is_trusted:
            check_key(api_key, fields.get("api_key"))
            ticket.is_trusted = True
        asked = schemas.validated(schema, fields)
        del fields  # those that nothing reads may be large
        if isinstance(asked, schemas.TextRequest):
            ticket.admit_texts(asked.q if isinstance(asked.q, list) else [asked.q])
        return bytes(JSONResponse(route(asked, ticket.cancel)).body)

    @app.post("/translate", response_model=schemas.TranslateResponse, **_documented(schemas.TranslateRequest, refusals))
    async def translate(request: Request) -> Response:
        """Translate a text or a list of texts. Line breaks, and the white space around each line, are kept."""
        return await answer(request, schemas.TranslateRequest, routes.translate)

    documented_upload = _documented(schemas.FileRequest, refusals, [MULTIPART])

    @app.post("/translate_file", response_model=schemas.FileResponse, **documented_upload)
    async def translate_file(request: Request) -> Response:
        """Translate a whole file, and answer with the address of the result."""

        def route(asked: schemas.FileRequest, cancel: threading.Event) -> object:
            key, warnings = files.translate(asked, cancel)
            return {"translatedFileUrl": str(request.url_for("download_file", key=key)), "warnings": warnings}

        return await answer(request, schemas.FileRequest, route)

    @app.get("/download_file/{key}", response_class=Response)
    def download_file(key: str) -> Response:
        """A translated file. Its address is its key. A browser saves it, and never shows it as this server's page."""
        if (file := files.downloads.fetch(key)) is None:
            raise HTTPException(404, "there is no such file, or it has expired")
        disposition = f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"
        headers = {"Content-Disposition": disposition, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
        return Response(file.content, media_type="application/octet-stream", headers=headers)

    @app.post("/detect", response_model=list[schemas.DetectedLanguage], **_documented(schemas.TextRequest, refusals))
    async def detect(request: Request) -> Response:
        """Name the language of a text."""
        return await answer(request, schemas.TextRequest, routes.detect)

    @app.post("/languages", include_in_schema=False)
    @app.get("/languages", response_model=list[schemas.Language])
    async def list_languages() -> Response:
        """Each language, with those that it can be translated to."""
        return Response(all_languages, media_type=JSONResponse.media_type)

    @app.get("/frontend/settings", response_model=schemas.FrontendSettings)
    async def frontend_settings() -> Response:
        return Response(settings, media_type=JSONResponse.media_type)

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> schemas.Health:
        """Answers once every model is loaded, however full the queue is."""
        return schemas.Health()

    @app.get("/metrics", response_class=PlainTextResponse)
    def prometheus_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    return app


def _documented(
    body: type[BaseModel], refusals: dict[int, str], media_types: Sequence[str] = MEDIA_TYPES
) -> dict[str, Any]:
    """A route's OpenAPI arguments. FastAPI could infer a body of one media type, and ours have three."""
    content = {media_type: {"schema": body.model_json_schema()} for media_type in media_types}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": {status: {"model": schemas.Error, "description": text} for status, text in refusals.items()},
    }
