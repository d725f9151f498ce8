"""The routes of the API."""

import hmac
from functools import partial
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

import aan_plugin
from aan_plugin.serving import schemas
from aan_plugin.serving.bodies import BODY_SECONDS, MEDIA_TYPES, read_fields
from aan_plugin.serving.directions import Directions
from aan_plugin.serving.metrics import Counting, Metrics
from aan_plugin.serving.queueing import RequestQueue
from aan_plugin.serving.refusals import add_refusals
from aan_plugin.serving.routes import Routes


def make_app(directions: Directions, max_body: int, max_queue: int, api_key: str | None = None) -> FastAPI:
    """``max_body`` is in bytes, and ``max_queue`` in requests that are accepted and not yet answered."""
    queue = RequestQueue(max_queue)
    metrics = Metrics(directions, queue)
    routes = Routes(directions, api_key is not None, metrics.count_characters)
    all_languages, settings = JSONResponse(routes.languages()).body, JSONResponse(routes.settings()).body
    refusals = {
        400: "Bad input",
        403: "A missing or wrong API key",
        408: f"The body took over {BODY_SECONDS} seconds",
        413: f"The body is over {max_body:,} bytes",
    }
    app = FastAPI(title="aan serve", summary="LibreTranslate's API", version=aan_plugin.__version__, redoc_url=None)
    add_refusals(app)
    app.add_middleware(Counting, metrics)
    app.add_middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])

    async def read(request: Request, schema: type[schemas.Body]) -> schemas.Body:
        fields = await read_fields(request, max_body)
        if api_key is not None:
            _check_key(api_key, fields.get("api_key"), request.headers.get("authorization", ""))
        return schemas.validated(schema, fields)

    @app.post(
        "/translate",
        response_model=schemas.TranslateResponse,
        **_documented(schemas.TranslateRequest, refusals | {429: f"{max_queue} requests are in the queue"}),
    )
    async def translate(request: Request) -> Response:
        """Translate a text or a list of texts. Line breaks, and the white space around each line, are kept."""
        asked = await read(request, schemas.TranslateRequest)
        return JSONResponse(await queue.run(request, partial(routes.translate, asked)))

    @app.post("/detect", response_model=list[schemas.DetectedLanguage], **_documented(schemas.TextRequest, refusals))
    async def detect(request: Request) -> Response:
        """Name the language of a text."""
        asked = await read(request, schemas.TextRequest)
        return JSONResponse(await queue.run(request, partial(routes.detect, asked)))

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


def _check_key(key: str, in_fields: object, authorization: str) -> None:
    scheme, _, token = authorization.partition(" ")
    given = in_fields or (token if scheme.lower() == "bearer" else None)
    if not given:
        raise HTTPException(403, "This server needs an API key: send it as api_key")
    if not isinstance(given, str) or not hmac.compare_digest(given.encode(errors="surrogatepass"), key.encode()):
        raise HTTPException(403, "Invalid API key")


def _documented(body: type[BaseModel], refusals: dict[int, str]) -> dict[str, Any]:
    """A route's OpenAPI arguments. FastAPI could infer a body of one media type, and ours have three."""
    content = {media_type: {"schema": body.model_json_schema()} for media_type in MEDIA_TYPES}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": {status: {"model": schemas.Error, "description": text} for status, text in refusals.items()},
    }
