"""Every failure as OpenAI's error body. The status decides whether its clients try again."""

import json
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from asr_server import errors

DEEPGRAM_PATH = "/v1/listen"

_STATUSES: dict[type[Exception], int] = {
    errors.InvalidOption: 400,
    errors.UnreadableAudio: 400,
    errors.NotUnderstood: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.ForeignHost: 403,
    errors.UnknownModel: 404,
    errors.UnknownJob: 404,
    errors.UnknownVoice: 404,
    errors.UploadStalled: 408,
    errors.Idle: 408,
    errors.Conflict: 409,
    errors.DamagedJob: 409,
    errors.TooLarge: 413,
    errors.Overloaded: 429,
    errors.HeadersTooLarge: 431,
    errors.HarmfulAudio: 500,
    errors.EngineUnavailable: 503,
    errors.ModelLoadError: 503,
    errors.JobsUnavailable: 503,
    errors.DiskFull: 507,
}
_HEADERS: dict[type[Exception], dict[str, str]] = {
    errors.Unauthorized: {"WWW-Authenticate": "Bearer"},
    errors.UploadStalled: {"Connection": "close"},
    errors.Overloaded: {"Retry-After": "2"},
    errors.EngineUnavailable: {"Retry-After": "10"},
    errors.HarmfulAudio: {"x-should-retry": "false"},  # OpenAI's clients obey it
    errors.Conflict: {"x-should-retry": "false"},
    errors.DamagedJob: {"x-should-retry": "false"},
    errors.JobsUnavailable: {"Retry-After": "10"},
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
    status, code = _STATUSES.get(type(error), 500), None
    message, param = "The server failed on this request. Its log has the details.", None
    if isinstance(error, errors.AsrError):
        message, param, code = str(error), error.param, error.code
    elif isinstance(error, HTTPException):
        status, message = error.status_code, f"{error.detail.rstrip('.')}. /docs lists the routes."
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return status, {"error": {"message": message, "type": kind, "param": param, "code": code}}


def error_response(error: Exception, scope: Scope | None = None) -> JSONResponse:
    status, body = describe(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    headers |= _HEADERS.get(type(error), {})
    if scope and scope["path"].endswith(DEEPGRAM_PATH):  # its clients read these
        message, id = body["error"]["message"], scope.get("state", {}).get("request_id", "")
        body |= {"err_code": body["error"]["code"] or "error", "err_msg": message, "request_id": id}
        headers |= {"dg-error": json.dumps(message[:500])[1:-1], "dg-request-id": id}
    return JSONResponse(body, status, headers)


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> JSONResponse:
        request.state.logged = {"error": describe(error)[1]["error"]["code"] or "other"}
        return error_response(error, request.scope)

    async def handle_invalid(request: Request, error: Exception) -> JSONResponse:
        assert isinstance(error, RequestValidationError)
        problem = error.errors()[0]
        name = str(problem["loc"][:2][-1])
        message = f"{name} is not valid: {problem['msg']}."
        return await handle(request, errors.InvalidOption(message, name))

    async def not_found(scope: Scope, receive: Receive, send: Send) -> None:
        """Starlette would close an unknown WebSocket, which a client sees as a 403."""
        raise HTTPException(404)

    app.router.default = not_found
    app.add_exception_handler(RequestValidationError, handle_invalid)
    for kind in (errors.AsrError, HTTPException):
        app.add_exception_handler(kind, handle)
