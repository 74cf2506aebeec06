"""RFC 9457 problem documents."""

from http import HTTPStatus

from registry.lib import jsontext

MEDIA_TYPE = "application/problem+json"


def document(
    status: int, detail: str, errors: dict[str, list[str]] | None = None, **extensions: object
) -> bytes:
    problem = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
    }
    return jsontext.encode(problem | ({"errors": errors} if errors else {}) | extensions)
