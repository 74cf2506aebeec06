"""Dynamic client registration: the toolkit's views, behind the portal's own checks."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from limits import RateLimitItemPerHour
from oauth2_provider.views.dynamic_client_registration import (
    DynamicClientRegistrationManagementView,
    DynamicClientRegistrationView,
)

from portal.oauth.client_metadata import MAX_METADATA_BYTES, parse_metadata
from portal.signin.events import address_of
from registry.access.rate_limits import rate_limiter
from registry.lib import jsontext

# A hosted client registers from a few addresses for all its users.
REGISTRATIONS = RateLimitItemPerHour(300)


class _CheckedRequest:
    """Stands in for a request, with the checked metadata as its body.

    The toolkit's views have no hook for metadata: they parse `request.body` themselves.
    Raises ValueError if the metadata is refused.
    """

    def __init__(self, original: HttpRequest) -> None:
        if len(original.body) > MAX_METADATA_BYTES:
            raise ValueError(
                f"The metadata is larger than the limit of {MAX_METADATA_BYTES} bytes."
            )
        self._original = original
        self.body = jsontext.encode(parse_metadata(original.body))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _refusal(description: str, status: int = 400) -> HttpResponse:
    body = {"error": "invalid_client_metadata", "error_description": description}
    return JsonResponse(body, status=status)


class RegistrationView(DynamicClientRegistrationView):  # type: ignore[misc]
    def post(self, request: HttpRequest) -> Any:
        if seconds := rate_limiter.wait_after_hit(REGISTRATIONS, f"register {address_of(request)}"):
            return _refusal(f"There were too many registrations. Retry in {seconds} s.", 429)
        try:
            checked = _CheckedRequest(request)
        except ValueError as error:
            return _refusal(str(error))
        return super().post(checked)


class ManagementView(DynamicClientRegistrationManagementView):  # type: ignore[misc]
    def put(self, request: HttpRequest, client_id: str) -> Any:
        try:
            checked = _CheckedRequest(request)
        except ValueError as error:
            return _refusal(str(error))
        return super().put(checked, client_id)
