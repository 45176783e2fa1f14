"""The routes."""

import json
from typing import Annotated, Literal

from fastapi import FastAPI, Form, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, Response

from asr_server import __version__
from asr_server.api import errors
from asr_server.errors import InvalidOption
from asr_server.languages import language_code
from asr_server.pipeline.transcriber import Transcriber
from asr_server.sampling import SamplingRequest
from asr_server.transcript import Options


def create_app(transcriber: Transcriber) -> FastAPI:
    app = FastAPI(title="asr-server", version=__version__)
    errors.install(app)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        name = problem["loc"][-1]
        return errors.error_response(InvalidOption(f"{name}: {problem['msg']}.", name))

    @app.get("/health")
    async def health() -> dict[str, str]:
        transcriber.worker.require_healthy()
        return {"status": "ok"}

    @app.post("/v1/audio/transcriptions")
    async def transcribe(
        file: UploadFile,
        language: Annotated[str, Form()] = "",
        prompt: Annotated[str, Form()] = "",
        temperature: Annotated[float, Form()] = 0,
        response_format: Annotated[Literal["json", "text"], Form()] = "json",
    ) -> Response:
        code = language_code(language)
        options = Options(
            languages=(code,) if code else (), prompt=prompt, sampling=SamplingRequest(temperature)
        )
        transcript = await transcriber.transcribe(file.file, options)
        if response_format == "text":
            headers = {"x-asr-warnings": json.dumps(transcript.warnings)}
            return PlainTextResponse(transcript.text + "\n", headers=headers)
        return JSONResponse({"text": transcript.text, "warnings": transcript.warnings})

    return app
