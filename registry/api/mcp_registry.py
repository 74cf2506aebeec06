"""The read API of the official MCP registry, at /v0.1/servers. Each route is one of its servers."""

import ipaddress
import re
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db.models import QuerySet
from django.http import Http404
from django.http.response import HttpResponseBase
from django.utils.text import Truncator
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.api.views import time_in_query
from registry.directory.live import live
from registry.lib.jsontext import JsonObject
from registry.models import Route
from registry.transfer.server_json import OFFICIAL

SCHEMA_URL = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
# These three limits are the same as in the official registry.
DEFAULT_LIMIT = 30
MAX_LIMIT = 100
MAX_DESCRIPTION = 100
# A server's name has at most 200 characters, and a route's key takes up to 64.
MAX_NAMESPACE = 135

_COLUMNS = ("route_key", "description", "listed", "revision", "created_at", "updated_at")


def namespace_of(public_url: str) -> str:
    """The portal's host in reverse, such as com.example.tools. An address gives "localhost"."""
    host = urlsplit(public_url).hostname or ""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return re.sub(r"[^a-z0-9.-]", "-", ".".join(reversed(host.split("."))))[:MAX_NAMESPACE]
    return "localhost"


def _name_of(route: Route) -> str:
    return f"{namespace_of(settings.PUBLIC_URL)}/{route.route_key}"


def _version_of(route: Route) -> str:
    return f"1.0.{route.revision}"


def _server_of(route: Route) -> JsonObject:
    key = route.route_key
    description = " ".join(route.description.split()) or f"The tools of the route {key}."
    return {
        "server": {
            "$schema": SCHEMA_URL,
            "name": _name_of(route),
            "title": key,
            "description": Truncator(description).chars(MAX_DESCRIPTION)[:MAX_DESCRIPTION],
            "version": _version_of(route),
            "websiteUrl": f"{settings.PUBLIC_URL}/catalog/routes/{key}",
            "remotes": [{"type": "streamable-http", "url": f"{settings.PUBLIC_URL}/mcp/{key}"}],
        },
        "_meta": {
            OFFICIAL: {
                "status": "active",
                "publishedAt": route.created_at.isoformat(),
                "updatedAt": route.updated_at.isoformat(),
                "isLatest": True,
            }
        },
    }


def _page_of(routes: list[Route], *, has_more: bool = False) -> JsonObject:
    metadata: JsonObject = {"count": len(routes)}
    if has_more:
        metadata["nextCursor"] = _name_of(routes[-1])
    return {"servers": list(map(_server_of, routes)), "metadata": metadata}


def _limit_in(request: Request) -> int:
    text = request.query_params.get("limit") or str(DEFAULT_LIMIT)
    if not re.fullmatch("[1-9][0-9]{0,8}", text):
        raise exceptions.ValidationError({"limit": "This must be a whole number, 1 or more."})
    return min(int(text), MAX_LIMIT)


class _RegistryView(APIView):
    permission_classes = []
    # The official registry's own document describes these URLs.
    schema = None

    def finalize_response(self, *args: Any, **kwargs: Any) -> Any:
        response: HttpResponseBase = super().finalize_response(*args, **kwargs)
        response["Access-Control-Allow-Origin"] = "*"
        response["Cache-Control"] = "private, no-cache"
        return response

    def shown(self, rows: QuerySet[Route]) -> list[Route]:
        """The listed routes, and those that the caller may use, in the order of their names."""
        # This also brings the revisions up to date.
        directory = live.refresh()
        usable = set()
        if isinstance(self.request.auth, Caller):
            access = Access(self.request.auth, directory, to_use=True)
            routes = directory.routes.items()
            usable = {key for key, each in routes if each.is_anonymous or access.is_granted(each)}
        # Sorted here, since the database's order depends on its language.
        found = (row for row in rows.only(*_COLUMNS) if row.listed or row.route_key in usable)
        return sorted(found, key=str)

    def named(self, name: str) -> Route:
        for route in self.shown(Route.objects.filter(route_key=name.rpartition("/")[2])):
            if _name_of(route) == name:
                return route
        raise Http404(f"There is no server {name!r}.")


class ServerListView(_RegistryView):
    def get(self, request: Request) -> Response:
        query = request.query_params
        limit = _limit_in(request)
        rows = Route.objects.all()
        if since := time_in_query(request, "updated_since"):
            rows = rows.filter(updated_at__gt=since)
        cursor = query.get("cursor", "")
        if cursor and not cursor.startswith(f"{namespace_of(settings.PUBLIC_URL)}/"):
            raise exceptions.ValidationError({"cursor": "Give a nextCursor of this registry."})
        search = query.get("search", "").strip().casefold()
        version = query.get("version") or "latest"
        routes = [
            route
            for route in self.shown(rows)
            if _name_of(route) > cursor
            and (search in _name_of(route).casefold() or search in route.description.casefold())
            and version in ("latest", _version_of(route))
        ]
        return Response(_page_of(routes[:limit], has_more=len(routes) > limit))


class VersionListView(_RegistryView):
    def get(self, request: Request, name: str) -> Response:
        """A route has only its present version."""
        return Response(_page_of([self.named(name)]))


class VersionView(_RegistryView):
    def get(self, request: Request, name: str, version: str) -> Response:
        route = self.named(name)
        if version not in ("latest", _version_of(route)):
            raise Http404(f"The only version of {name} is {_version_of(route)}.")
        return Response(_server_of(route))
