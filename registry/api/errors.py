"""The API's errors, each of which is answered with an RFC 9457 problem document."""

from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any

from django.core.exceptions import ValidationError as ModelValidationError
from django.http import Http404, HttpResponse
from rest_framework import exceptions

from registry.access.rate_limits import RateLimited
from registry.lib import problem_details

# "in" is a keyword of Python, so the field has another name.
_MEMBER_OF_FIELD = {"places": "in"}


class Conflict(exceptions.APIException):
    status_code = 409


def problem(
    status: int, detail: str, errors: dict[str, list[str]] | None = None, **extensions: object
) -> HttpResponse:
    body = problem_details.document(status, detail, errors, **extensions)
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    return HttpResponse(
        body, status=status, content_type=problem_details.MEDIA_TYPE, headers=headers
    )


def handle_exception(error: Exception, context: Mapping[str, Any]) -> HttpResponse | None:
    """Answer an exception of a view. Returns None for an unexpected one, which Django handles."""
    if isinstance(error, ModelValidationError):
        error = exceptions.ValidationError(by_member(error))
    if isinstance(error, exceptions.ValidationError):
        details = error.detail if isinstance(error.detail, dict) else {"body": error.detail}
        errors = {str(field): list(messages(detail)) for field, detail in details.items()}
        summary = " ".join(f"{field}: {' '.join(faults)}" for field, faults in errors.items())
        return problem(400, summary, errors)
    if isinstance(error, Http404):
        return problem(404, str(error))
    if isinstance(error, RateLimited):
        response = problem(429, str(error))
        response["Retry-After"] = error.retry_after
        return response
    if isinstance(error, exceptions.UnsupportedMediaType):
        return problem(415, "Send the body as JSON, with Content-Type: application/json.")
    if isinstance(error, exceptions.APIException):
        return problem(error.status_code, str(error.detail))
    return None


def messages(detail: Any) -> Iterator[str]:
    """Flatten nested errors into sentences that say where each is."""
    if isinstance(detail, dict):
        for key, inner in detail.items():
            place = f"item {key + 1}" if isinstance(key, int) else key
            yield from (f"{place}: {message}" for message in messages(inner))
    elif isinstance(detail, list):
        for inner in detail:
            yield from messages(inner)
    else:
        yield str(detail)


def by_member(error: ModelValidationError) -> dict[str, Any]:
    """Give a model's messages under the API's names."""
    return {member_of(field): faults for field, faults in error.message_dict.items()}


def member_of(field: str) -> str:
    """The API's name for a model's field."""
    first, *rest = field.removeprefix("custom_").split("_")
    return _MEMBER_OF_FIELD.get(field) or first + "".join(word.capitalize() for word in rest)
