"""Logs failed requests under the request id that the client and the gateway's audit log also have."""

import logging
import re
import secrets

from aiohttp import web

from llm_operator.api.frontend import REQUEST_ID_HEADER
from llm_operator.openai_api.errors import ApiError, for_logs

log = logging.getLogger(__name__)

_ID = web.RequestKey("request_id", str)
# It goes into the log, so any other is replaced.
_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]{1,48}")


def request_id(request: web.Request) -> str:
    if _ID not in request:
        given = request.headers.get(REQUEST_ID_HEADER, "")
        request[_ID] = given if _PLAIN_ID.fullmatch(given) else f"req_{secrets.token_hex(12)}"
    return request[_ID]


def log_error(request: web.Request, error: ApiError) -> None:
    """Without the message, which may quote a prompt. Batch workers' routine 429s are not logged."""
    if error.code != "no_spare_room":
        code, param = for_logs(error.code), for_logs(error.param)
        log.warning("Refused %s: status=%d code=%s param=%s", request_id(request), error.status, code, param)
