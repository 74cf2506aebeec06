"""The audit trail, as a page and as CSV."""

import csv
import io
import re
from collections.abc import AsyncIterator
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse

from portal.pages.base import for_admins, page
from registry.lib.threads import in_thread
from registry.models import AuditEvent
from registry.models.audit import Topic

PAGE = 100
CSV_BATCH = 2000
# Where a cell may start: some locales split at a semicolon, whatever the quotes say.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


class Filters(forms.Form):
    q = forms.CharField(label="Who or what", required=False)
    topic = forms.ChoiceField(choices=[("", "Everything"), *Topic.choices], required=False)
    since = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))

    def events(self) -> Any:
        if not self.is_valid():
            return AuditEvent.objects.none()
        lookups = {"topic": "topic", "since": "time__date__gte", "until": "time__date__lte"}
        chosen = self.cleaned_data
        events = AuditEvent.objects.filter(
            **{v: chosen[k] for k, v in lookups.items() if chosen[k]}
        )
        for word in chosen["q"].split()[:10]:
            events = events.filter(
                Q(actor__icontains=word) | Q(subject__icontains=word) | Q(detail__icontains=word)
            )
        return events


def as_text(cell: str) -> str:
    """A spreadsheet takes what follows an apostrophe as text."""
    return _FORMULA.sub(r"\1'", cell)


@for_admins
def audit(request: HttpRequest) -> HttpResponseBase:
    filters = Filters(request.GET, label_suffix="")
    if request.GET.get("format") == "csv" and filters.is_valid():
        headers = {"Content-Disposition": 'attachment; filename="audit.csv"'}
        lines = _csv(filters.events())
        return StreamingHttpResponse(lines, content_type="text/csv; charset=utf-8", headers=headers)
    events = Paginator(filters.events(), PAGE).get_page(request.GET.get("page"))
    return page(request, "audit", {"filters": filters, "events": events})


def _batch(events: Any) -> list[AuditEvent]:
    return list(events[:CSV_BATCH])


async def _csv(events: Any) -> AsyncIterator[str]:
    # Without the byte-order mark, Excel does not take it for UTF-8.
    yield "\ufefftime,who,topic,what,detail\r\n"
    older = events
    while batch := await in_thread(_batch, older):
        writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
        for event in batch:
            time = event.time.isoformat(timespec="seconds")
            writer.writerow(
                map(as_text, [time, event.actor, event.topic, event.subject, event.detail])
            )
        yield text.getvalue()
        older = events.filter(pk__lt=batch[-1].pk)
