"""Keeping the admin's lists and forms as cheap in a large company as in a small one."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import Model, QuerySet
from django.http import HttpRequest

from registry.lib.jsontext import storable
from registry.models import Bundle, Route

# With more choices than these, a filter has no links, and a form's field is a search box.
MAX_FILTER_LINKS = 30
MAX_OPTIONS = 100
# A list is counted only this many pages beyond the one that is shown.
PAGES_COUNTED_AHEAD = 3
MAX_NAMES_IN_CELL = 10


def has_more_than(rows: QuerySet[Any], count: int) -> bool:
    return rows.order_by()[count:].exists()


def first_names(rows: Iterable[object]) -> str:
    names = [str(row) for row in rows]
    shown = ", ".join(names[:MAX_NAMES_IN_CELL])
    left_out = len(names) - MAX_NAMES_IN_CELL
    return f"{shown} and {left_out:,} more" if left_out > 0 else shown


class SearchesLongChoices(admin.options.BaseModelAdmin[Any]):
    """Offers a search box in place of a select that would list a large table."""

    # Relations whose models' admins have `search_fields`.
    searched_if_long: ClassVar[Sequence[str]] = ()

    def get_autocomplete_fields(self, request: HttpRequest) -> list[str]:
        fields: list[Any] = [self.opts.get_field(name) for name in self.searched_if_long]
        return [
            field.name
            for field in fields
            if has_more_than(field.related_model.objects.all(), MAX_OPTIONS)
        ]


class CountAheadPaginator(Paginator[Any]):
    """Counts only a few pages beyond one page. admin/pagination.html then says "More than"."""

    def __init__(self, rows: QuerySet[Any], per_page: int, page_number: int) -> None:
        super().__init__(rows, per_page)
        self._rows = rows
        self.limit = (page_number + PAGES_COUNTED_AHEAD) * per_page

    @cached_property
    def count(self) -> int:
        # In the list's own order, the rows are found by the same index as the page's.
        return self._rows.values("pk")[: self.limit + 1].count()

    @property
    def is_cut(self) -> bool:
        return self.count > self.limit


class NameFilter(admin.SimpleListFilter):
    """Filters by a name that is typed. While there are few names, it has a link for each too."""

    template = "registry/admin/name_filter.html"
    model: ClassVar[type[Model]]
    name_column: ClassVar[str]

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        names = self.model._default_manager.values_list(self.name_column, flat=True)
        first = list(names[: MAX_FILTER_LINKS + 1])
        return [(name, name) for name in first] if len(first) <= MAX_FILTER_LINKS else []

    def has_output(self) -> bool:
        return True

    def choices(self, changelist: Any) -> Any:
        # The form sends these too, so that the other filters and the search stay.
        self.other_parameters = {
            name: value for name, value in changelist.params.items() if name != self.parameter_name
        }
        return super().choices(changelist)

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        name = self.value()
        return self.with_name(queryset, storable(name.strip())) if name else queryset

    def with_name(self, rows: Any, name: str) -> Any:
        return rows.filter(**{str(self.parameter_name): name})


class BundleFilter(NameFilter):
    title = "bundle"
    parameter_name = "bundle__bundle_id"
    model = Bundle
    name_column = "bundle_id"


class RouteFilter(NameFilter):
    title = "route"
    parameter_name = "route__route_key"
    model = Route
    name_column = "route_key"
