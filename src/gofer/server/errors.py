"""Every error as a response in OpenAI's shape, which its clients know how to show."""

from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from gofer.core.errors import (
    Conflict,
    GoferError,
    RunBusy,
    RunEnded,
    RunNotFound,
    StoreError,
    UsageError,
    WrongUser,
)
from gofer.core.text import shorten
from gofer.runners.local import Full
from gofer.server.responses import Json

_STATUSES = {
    RunNotFound: 404,
    RunBusy: 409,
    RunEnded: 409,
    Conflict: 409,
    Full: 429,
    WrongUser: 403,
    UsageError: 400,
    StoreError: 503,
    ConnectionError: 503,
}
_CODES = {
    400: "invalid_request",
    401: "invalid_api_key",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "request_too_large",
    429: "rate_limit_exceeded",
    502: "run_failed",
    503: "unavailable",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_NOT_JSON = "Send a JSON object in UTF-8, with Content-Type: application/json."
_NO_ROUTE = "There is no such route. /openapi.json lists them, and OpenAI's are under /v1."


class HTTPError(GoferError):
    def __init__(
        self, status: int, message: str, param: str | None = None, run_id: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.run_id = status, param, run_id

    def body(self) -> dict[str, Any]:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        code = _CODES.get(self.status)
        error = {"message": str(self), "type": kind, "param": self.param, "code": code}
        return {"error": error | ({"run_id": self.run_id} if self.run_id else {})}

    def response(self) -> Response:
        # OpenAI's clients would send the question again, and hide this error and its run's id.
        retry = {} if self.status == 429 else {"X-Should-Retry": "false"}
        return Json(self.body(), self.status, retry | _HEADERS.get(self.status, {}))


def as_http_error(error: Exception) -> HTTPError:
    match error:
        case HTTPError():
            return error
        case RequestValidationError():
            return _invalid(error.errors()[0])
        case HTTPException(status_code=400):  # FastAPI could not decode the body
            return HTTPError(400, _NOT_JSON)
        case HTTPException(status_code=404):
            return HTTPError(404, _NO_ROUTE)
        case HTTPException():
            return HTTPError(error.status_code, error.detail)
        case GoferError():
            statuses = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
            return HTTPError(next(statuses, 500), str(error))
    return HTTPError(500, "The server failed. Its log has the cause.")


async def answer_error(request: Request, error: Exception) -> Response:
    return as_http_error(error).response()


def _invalid(fault: dict[str, Any]) -> HTTPError:
    place, *path = fault["loc"]
    if fault["type"] == "json_invalid" or (place == "body" and not path):
        return HTTPError(400, _NOT_JSON)
    param = shorten(".".join(map(str, path)), 100)
    return HTTPError(400, f"{param}: {fault['msg']}.", param)
