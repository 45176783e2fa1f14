"""Every failure as OpenAI's error body. The status decides whether its clients try again."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from asr_server import errors

_KINDS: dict[type[Exception], tuple[int, str]] = {
    errors.InvalidOption: (400, "invalid_value"),
    errors.UnreadableAudio: (400, "invalid_audio"),
    errors.Unauthorized: (401, "invalid_api_key"),
    errors.Forbidden: (403, "origin_not_allowed"),
    errors.ForeignHost: (403, "host_not_allowed"),
    errors.UnknownModel: (404, "model_not_found"),
    errors.UploadStalled: (408, "upload_stalled"),
    errors.Idle: (408, "idle_timeout"),
    errors.TooLarge: (413, "limit_exceeded"),
    errors.Overloaded: (429, "rate_limit_exceeded"),
    errors.HeadersTooLarge: (431, "limit_exceeded"),
    errors.HarmfulAudio: (500, "harmful_audio"),
    errors.EngineUnavailable: (503, "engine_unavailable"),
    errors.ModelLoadError: (503, "model_unavailable"),
    errors.DiskFull: (507, "disk_full"),
}
_HEADERS: dict[type[Exception], dict[str, str]] = {
    errors.Unauthorized: {"WWW-Authenticate": "Bearer"},
    errors.UploadStalled: {"Connection": "close"},
    errors.Overloaded: {"Retry-After": "2"},
    errors.EngineUnavailable: {"Retry-After": "10"},
    errors.HarmfulAudio: {"x-should-retry": "false"},  # OpenAI's clients obey it
    errors.ModelLoadError: {"x-should-retry": "false"},
}


class ErrorDetail(BaseModel):
    message: str = Field(examples=["temperature must be from 0 to 1, not 7.0."])
    type: str = Field(examples=["invalid_request_error"])
    param: str | None
    code: str | None


class ErrorBody(BaseModel):
    error: ErrorDetail


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request is at fault, or must wait"},
    "5XX": {"model": ErrorBody, "description": "The server is at fault, or is not ready"},
}


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    """The status and the body."""
    status, code = _KINDS.get(type(error), (500, None))
    message, param = "The server failed on this request. Its log has the details.", None
    if isinstance(error, errors.AsrError):
        message, param = str(error), error.param
    elif isinstance(error, HTTPException):
        status, message = error.status_code, f"{error.detail.rstrip('.')}. /docs lists the routes."
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return status, {"error": {"message": message, "type": kind, "param": param, "code": code}}


def error_response(error: Exception) -> JSONResponse:
    status, body = describe(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    headers |= _HEADERS.get(type(error), {})
    return JSONResponse(body, status, headers)


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> JSONResponse:
        request.state.logged = {"error": describe(error)[1]["error"]["code"] or "other"}
        return error_response(error)

    for kind in (errors.AsrError, HTTPException):
        app.add_exception_handler(kind, handle)
