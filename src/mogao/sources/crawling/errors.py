"""The types of refused and failed requests, and their messages."""

from enum import StrEnum
from http import HTTPStatus

from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError

from mogao.sources.journal import FailureCause
from mogao.sources.text import to_plain_text

MAX_ERROR_BODY_BYTES = 300  # quoted in a message


class RefusalReason(StrEnum):
    """Why a URL is excluded on purpose. The values are stored as drop reasons."""

    INVALID_URL = "not a web address"
    PRIVATE_NETWORK = "a private address"
    ROBOTS_TXT = "Forbidden by robots.txt"
    AI_OPT_OUT = "marked noai"
    HASH_MISMATCH = "changed since it was listed"
    NOT_AN_IMAGE = "not a picture"
    FILTERED = "other culture or medium"
    CLOSED_LICENCE = "not openly licensed"


class RequestRefusedError(IgnoreRequest):
    """The crawler must not request this URL. It is not a failure, and is never retried."""

    def __init__(self, reason: RefusalReason) -> None:
        super().__init__(reason)


class HostStoppedError(IgnoreRequest):
    """The crawler has stopped sending requests to this URL's host."""

    def __init__(self, message: str) -> None:
        super().__init__(f"host stopped: {message}")


def has_json_body(response: Response) -> bool:
    """Return whether the Content-Type header declares JSON."""
    return b"json" in (response.headers.get("Content-Type") or b"")


def describe_error(error: BaseException | None) -> str:
    """Return a one-line message for the exception of a request, with an API's JSON explanation if there is one."""
    match error:
        case HttpError(response=response) if has_json_body(response):
            explanation = to_plain_text(response.body[:MAX_ERROR_BODY_BYTES].decode(errors="replace"))
            return f"HTTP {response.status} {explanation}".strip()
        case HttpError(response=response):
            return f"HTTP {response.status}"
        case IgnoreRequest():
            return str(error)
        case _:
            return f"no response ({str(error) or type(error).__name__})"


def classify_error(error: BaseException | None) -> FailureCause:
    """Return the cause that decides whether a crawl is retried after the exception of a request."""
    match error:
        case HttpError(response=response) if response.status == HTTPStatus.TOO_MANY_REQUESTS:
            return FailureCause.RATE_LIMITED
        case HttpError(response=response) if 500 <= response.status < 600:
            return FailureCause.SERVER_ERROR
        case IgnoreRequest():  # includes every other HttpError
            return FailureCause.PERMANENT
        case _:
            return FailureCause.NO_RESPONSE
