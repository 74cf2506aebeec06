"""The audit trail, as a page and as CSV."""

import csv
import io
import re
from collections.abc import AsyncIterator
from datetime import UTC, datetime, time

from django import forms
from django.core.exceptions import BadRequest
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse

from portal.pages.base import for_admins, page
from portal.pages.paging import page_of
from registry.lib.threads import in_thread
from registry.models import AuditEvent
from registry.models.audit_trail import Topic
from registry.models.word_search import matching, stretch_start

PAGE_SIZE = 100
CSV_BATCH_SIZE = 2000
# Where a cell may start: some locales split at a semicolon, whatever the quotes say.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


class FilterForm(forms.Form):
    q = forms.CharField(label="Who or what", required=False)
    topic = forms.ChoiceField(choices=[("", "Everything"), *Topic.choices], required=False)
    since = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))

    def in_period(self) -> QuerySet[AuditEvent]:
        if not self.is_valid():
            return AuditEvent.objects.none()
        events = AuditEvent.objects.all()
        if since := self.cleaned_data["since"]:
            events = events.filter(time__gte=datetime.combine(since, time.min, UTC))
        if until := self.cleaned_data["until"]:
            events = events.filter(time__lte=datetime.combine(until, time.max, UTC))
        return events

    def search(self) -> Q:
        """The conditions for which there is no index."""
        if not self.is_valid():
            return Q()
        words = matching(self.cleaned_data["q"], "actor", "subject", "detail")
        topic = self.cleaned_data["topic"]
        return words & Q(topic=topic) if topic else words


def as_text(cell: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would otherwise run as a formula."""
    return _FORMULA.sub(r"\1'", cell)


@for_admins
def audit(request: HttpRequest) -> HttpResponseBase:
    filters = FilterForm(request.GET, label_suffix="")
    if request.GET.get("format") == "csv" and filters.is_valid():
        headers = {"Content-Disposition": 'attachment; filename="audit.csv"'}
        chunks = _csv_chunks(filters.in_period().filter(filters.search()))
        return StreamingHttpResponse(
            chunks, content_type="text/csv; charset=utf-8", headers=headers
        )
    events = filters.in_period().order_by("-time", "-id")
    try:
        before = forms.DateTimeField(required=False).clean(request.GET.get("before"))
    except forms.ValidationError:
        raise BadRequest("before is not a time.") from None
    if before:
        events = events.filter(time__lt=before)
    searched_back_to = None
    if search := filters.search():
        searched_back_to = stretch_start([events], "time", is_first=before is None)
        events = events.filter(search)
    if searched_back_to:
        events = events.filter(time__gte=searched_back_to)
    context = {
        "filters": filters,
        "events": page_of(request, events, PAGE_SIZE),
        "searched_back_to": searched_back_to,
    }
    return page(request, "audit", context)


def _first_batch(events: QuerySet[AuditEvent]) -> list[AuditEvent]:
    return list(events[:CSV_BATCH_SIZE])


async def _csv_chunks(events: QuerySet[AuditEvent]) -> AsyncIterator[str]:
    # Without the byte-order mark, Excel does not take it for UTF-8.
    yield "\ufefftime,who,topic,what,detail\r\n"
    older = events
    while batch := await in_thread(_first_batch, older):
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_ALL)
        for event in batch:
            when = event.time.isoformat(timespec="seconds")
            cells = [when, event.actor, event.topic, event.subject, event.detail]
            writer.writerow(as_text(cell) for cell in cells)
        yield text.getvalue()
        older = events.filter(pk__lt=batch[-1].pk)
