"""What the API's views have in common."""

import math
import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any, ClassVar

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError as ModelValidationError
from django.db import transaction
from django.http import Http404
from drf_spectacular.utils import OpenApiParameter
from rest_framework import exceptions, serializers, viewsets
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response

from registry.api.permissions import caller
from registry.events.audit_trail import Author
from registry.lib.jsontext import JsonObject
from registry.lib.lifecycle import release_connection, stopping
from registry.lib.rows import one_or_none
from registry.models import PortalState

# A waiting request holds a thread, so it must end some time.
MAX_WAIT_SECONDS = 300


def wait_parameter(description: str) -> OpenApiParameter:
    return OpenApiParameter("wait", float, description=f"{description} {MAX_WAIT_SECONDS} at most.")


def wait_seconds(request: Request, default: float) -> float:
    """Read how long the client is willing to wait, from the query parameter `wait`."""
    try:
        seconds = float(request.query_params.get("wait", default))
    except ValueError:
        seconds = math.nan
    if math.isnan(seconds) or seconds < 0:
        raise exceptions.ValidationError({"wait": "This must be a number of seconds, 0 or more."})
    return min(seconds, MAX_WAIT_SECONDS)


def is_dry_run(request: Request) -> bool:
    return switch_in_query(request, "dryRun")


def switch_in_query(request: Request, name: str) -> bool:
    value = request.query_params.get(name, "false").lower()
    if value not in ("true", "false"):
        raise exceptions.ValidationError({name: "This must be true or false."})
    return value == "true"


class Pages(CursorPagination):
    """Pages by cursor, so that new rows do not shift them. A subclass names its `ordering`."""

    page_size = 50
    page_size_query_param = "limit"
    max_page_size = 200

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> Any:
        try:
            return super().paginate_queryset(queryset, request, view)
        except (ModelValidationError, ValueError):
            raise exceptions.NotFound(self.invalid_cursor_message) from None


def time_in_query(request: Request, name: str) -> datetime | None:
    if name not in request.query_params:
        return None
    # A + that is not escaped arrives as a space.
    text = re.sub(r"(?<=T)([\d:.]+) ", r"\1+", request.query_params[name])
    if name == "until" and re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        text += "T23:59:59.999999Z"
    try:
        return serializers.DateTimeField().run_validation(text)  # type: ignore[no-any-return]
    except (exceptions.ValidationError, OverflowError):
        message = "This must be a time, such as 2027-01-31T09:00:00Z."
        raise exceptions.ValidationError({name: message}) from None


def pauses(seconds: float, step: float) -> Iterator[float]:
    """Yield how long to pause next, with no database connection held, until the time is up."""
    deadline = time.monotonic() + seconds
    while not stopping.is_set():
        left = deadline - time.monotonic()
        if left <= 0:
            return
        release_connection()
        yield min(step, left)


def author(request: Request) -> Author:
    """Name the request's caller for the audit trail."""
    if isinstance(request.user, User):
        return Author("through the API", request.user)
    key = caller(request)
    holder = "".join(f" of {ceiling.phrase}" for ceiling in key.ceilings)
    return Author(
        f"through the API with the key {key.name!r}",
        name=key.phrase + holder,
        caller_id=f"user:{key.user_id}" if key.user_id else key.id,
    )


class ConfigurationViewSet(viewsets.ModelViewSet[Any]):
    """Each write is one transaction, and goes to the admin's history."""

    noun: ClassVar[str]

    def lock(self) -> None:
        PortalState.lock()

    def get_object(self) -> Any:
        try:
            return super().get_object()
        except Http404:
            (name,) = self.kwargs.values()
            raise Http404(f"There is no {self.noun} {name!r}.") from None

    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        serializer = self.get_serializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        with transaction.atomic():
            self.lock()
            row = serializer.save()
            author(request).added(row)
        return Response(self.read_back(row), status=201)

    def update(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        with transaction.atomic():
            # Locked before the read, so that two edits cannot undo each other.
            self.lock()
            partial = kwargs.get("partial", False)
            serializer: Any = self.get_serializer(
                self.get_object(), data=request.data, partial=partial
            )
            serializer.is_valid(raise_exception=True)
            row = serializer.save()
            sent = [
                name for name in serializer.initial_data if not serializer.fields[name].read_only
            ]
            author(request).changed(row, f"Set {', '.join(sent) or 'nothing'}")
        return Response(self.read_back(row))

    def perform_destroy(self, instance: Any) -> None:
        with transaction.atomic():
            self.lock()
            author(self.request).deleted(instance)
            instance.delete()

    def read_back(self, row: Any) -> JsonObject:
        """Serialize a row as it is stored, with what the queryset adds to it."""
        stored = one_or_none(self.get_queryset().filter(pk=row.pk))
        return dict(self.get_serializer(stored or row).data)
