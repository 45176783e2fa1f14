"""The application: routes over a catalog of models that someone else starts and stops."""

from fastapi import FastAPI

from asr_server import __version__
from asr_server.api import errors
from asr_server.api.audio_routes import audio_routes
from asr_server.api.model_routes import model_routes
from asr_server.pipeline.catalog import Catalog


def create_app(catalog: Catalog) -> FastAPI:
    app = FastAPI(title="asr-server", version=__version__, redoc_url=None)
    errors.install(app)
    app.include_router(audio_routes(catalog))
    app.include_router(model_routes(catalog))

    @app.get("/health", tags=["Operations"], responses=errors.ERROR_RESPONSES)
    async def health() -> dict[str, str]:
        """200 once a warm-up clip has gone through every model, and while all are running."""
        for transcriber in catalog.transcribers:
            transcriber.worker.require_healthy()
        return {"status": "ok"}

    return app
