"""The application: routes over a pool of models that someone else starts and stops."""

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.middleware.cors import CORSMiddleware

from asr_server import __version__
from asr_server.jobs.jobs import Jobs
from asr_server.pool.admission import Admission
from asr_server.pool.pool import Pool
from asr_server.server import errors
from asr_server.server.access import Access
from asr_server.server.bazarr import bazarr_routes
from asr_server.server.deepgram.file_route import file_route
from asr_server.server.deepgram.stream_route import stream_route
from asr_server.server.guard import Guarded
from asr_server.server.jobs.content_routes import content_routes
from asr_server.server.jobs.playback_routes import playback_routes
from asr_server.server.jobs.routes import job_routes
from asr_server.server.jobs.voice_routes import voice_routes
from asr_server.server.live_socket import Serving
from asr_server.server.metrics import Metrics
from asr_server.server.observe import Observed
from asr_server.server.openai.alignment_route import alignment_route
from asr_server.server.openai.audio_routes import audio_routes
from asr_server.server.openai.model_routes import model_routes
from asr_server.server.openai.realtime.route import realtime_route
from asr_server.server.page_routes import page_routes
from asr_server.server.uploads import Uploads
from asr_server.settings import Settings
from asr_server.transcriber import Transcriber

BEARER = HTTPBearer(auto_error=False)  # only puts the key in the schema; `Access` checks it


def create_app(pool: Pool, admission: Admission, jobs: Jobs, settings: Settings) -> FastAPI:
    app = FastAPIOffline(title="asr-server", version=__version__, redoc_url=None)
    errors.install(app)
    access, metrics = Access(jobs.keyring, settings), Metrics(pool, admission, jobs.tallies)
    keyed = [Depends(access.check_key), *([Depends(BEARER)] if access.needs_key else [])]
    transcriber, uploads = Transcriber(pool), Uploads(admission, settings)
    app.include_router(audio_routes(transcriber, uploads, jobs), dependencies=keyed)
    app.include_router(alignment_route(transcriber, uploads), dependencies=keyed)
    app.include_router(job_routes(pool, jobs, uploads), dependencies=keyed)
    app.include_router(content_routes(jobs, uploads, settings), dependencies=keyed)
    app.include_router(playback_routes(jobs, access))
    app.include_router(voice_routes(jobs, uploads, settings), dependencies=keyed)
    app.include_router(model_routes(pool), dependencies=keyed)
    keyless = [Depends(access.check_key_or_network), *keyed[1:]]
    app.include_router(bazarr_routes(pool, uploads), dependencies=keyless)
    serving = Serving(transcriber, access, admission, metrics, settings)
    app.include_router(realtime_route(serving))
    app.include_router(stream_route(serving))
    app.include_router(file_route(transcriber, uploads, settings), dependencies=keyed)
    app.include_router(page_routes())
    app.include_router(_operations(pool, admission, access, metrics))
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST", "PATCH", "DELETE"],
            allow_headers=["*"],
            expose_headers=["x-request-id", "x-asr-warnings", "retry-after", "etag"],
        )
    app.add_middleware(Guarded, settings=settings, needs_key=access.needs_key)
    app.add_middleware(Observed, metrics=metrics)
    return app


def _operations(pool: Pool, admission: Admission, access: Access, metrics: Metrics) -> APIRouter:
    router = APIRouter(tags=["Operations"])

    @router.get("/health", responses=errors.ERROR_RESPONSES)
    async def health() -> dict[str, str]:
        """200 once a warm-up clip has gone through each loaded model, and while those run."""
        admission.require_open()
        for model in pool.essential_models:
            model.require_healthy()
        return {"status": "ok"}

    @router.get("/health/live")
    async def live() -> dict[str, str]:
        """200 whenever the server answers at all. It replaces a failed model by itself."""
        return {"status": "ok"}

    @router.get("/metrics", response_class=PlainTextResponse)
    async def prometheus(http: Request) -> Response:
        """The series that name the keys are shown only to a caller who has one."""
        page = generate_latest(metrics.registry)
        if access.caller(http):
            page += generate_latest(metrics.keyed_registry)
        return Response(page, media_type=CONTENT_TYPE_LATEST)

    return router
