"""Bundles and routes, which are written as an import writes them."""

from typing import Any

from django.db.models import QuerySet
from rest_framework.exceptions import ValidationError

from portal.apply.kinds.base import FileContext, Kind, Written
from registry.api.bundles import DocumentField
from registry.lib.jsontext import JsonObject
from registry.models import Bundle, Route
from registry.transfer import differences, exporting, tool_rows
from registry.transfer.entries import BadEntry
from registry.transfer.plans import BundlePlan, RoutePlan


class BundleKind(Kind):
    name = "bundle"
    list_name = "bundles"
    model = Bundle
    name_member = "bundleId"
    name_column = "bundle_id"

    def rows(self) -> QuerySet[Any]:
        return Bundle.objects.select_related("team")

    def plan(self, stored: Bundle | None, members: JsonObject, context: FileContext) -> BundlePlan:
        """Plan the write. An OpenAPI document in `members` is replaced by its parsed form."""
        if wrong := [
            name for name in tool_rows.MEMBERS if not isinstance(members.get(name), dict | None)
        ]:
            raise ValidationError(dict.fromkeys(wrong, "This must be an object."))
        for tool, hints in (members.get("hints") or {}).items():
            if not isinstance(hints, dict) or hints.keys() - set(tool_rows.HINT_MEMBERS):
                fault = f"This must be an object with any of {', '.join(tool_rows.HINT_MEMBERS)}."
                raise ValidationError({"hints": {tool: fault}})
        if members.get("document") is not None:
            try:
                members["document"] = DocumentField().to_internal_value(members["document"])
            except ValidationError as error:
                raise ValidationError({"document": error.detail}) from None
        # A file without teams, such as a plain export, says nothing of who owns what.
        keeps_team = stored and stored.team and "teams" not in context.list_names
        owner = {"team": str(stored.team)} if stored and keeps_team else {}
        try:
            return BundlePlan(stored, owner | members, is_applied=True)
        except BadEntry as error:
            member, _, message = str(error).partition(": ")
            raise ValidationError({member: message}) from None

    def write(self, stored: Bundle | None, members: JsonObject, context: FileContext) -> Written:
        plan = self.plan(stored, members, context)
        if not plan.has_changes:
            return Written(plan.row, None)
        found = plan.all_differences()
        plan.write()
        plan.write_rest()
        return Written(plan.row, found)

    def read_for_export(self) -> exporting.ListWriter:
        return exporting.read_bundles(with_teams=True)


class RouteKind(Kind):
    name = "route"
    list_name = "routes"
    model = Route
    name_member = "routeKey"
    name_column = "route_key"

    def rows(self) -> QuerySet[Any]:
        return Route.objects.select_related("team")

    def write(self, stored: Route | None, members: JsonObject, context: FileContext) -> Written:
        if context.bundles is None:
            context.bundles = {row.bundle_id: row for row in Bundle.objects.only("bundle_id")}
        plan = RoutePlan(stored, members, context.bundles, is_applied=True)
        if not plan.has_changes:
            return Written(plan.row, None)
        of_new_row = [] if stored else list(differences.of_rows(Route(), plan.row))
        found = [*of_new_row, *plan.differences()]
        plan.write()
        return Written(plan.row, found)

    def read_for_export(self) -> exporting.ListWriter:
        return exporting.read_routes()
