"""The audit trail, as a page and as CSV."""

import csv
import io
import re
from collections.abc import AsyncIterator

from django import forms
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse

from portal.pages.base import for_admins, page
from registry.lib.threads import in_thread
from registry.models import AuditEvent
from registry.models.audit_trail import Topic

PAGE_SIZE = 100
CSV_BATCH_SIZE = 2000
MAX_SEARCH_WORDS = 10
# Where a cell may start: some locales split at a semicolon, whatever the quotes say.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


class FilterForm(forms.Form):
    q = forms.CharField(label="Who or what", required=False)
    topic = forms.ChoiceField(choices=[("", "Everything"), *Topic.choices], required=False)
    since = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))

    def events(self) -> QuerySet[AuditEvent]:
        if not self.is_valid():
            return AuditEvent.objects.none()
        chosen = self.cleaned_data
        events = AuditEvent.objects.all()
        if chosen["topic"]:
            events = events.filter(topic=chosen["topic"])
        if chosen["since"]:
            events = events.filter(time__date__gte=chosen["since"])
        if chosen["until"]:
            events = events.filter(time__date__lte=chosen["until"])
        for word in chosen["q"].split()[:MAX_SEARCH_WORDS]:
            events = events.filter(
                Q(actor__icontains=word) | Q(subject__icontains=word) | Q(detail__icontains=word)
            )
        return events


def as_text(cell: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would otherwise run as a formula."""
    return _FORMULA.sub(r"\1'", cell)


@for_admins
def audit(request: HttpRequest) -> HttpResponseBase:
    filters = FilterForm(request.GET, label_suffix="")
    if request.GET.get("format") == "csv" and filters.is_valid():
        headers = {"Content-Disposition": 'attachment; filename="audit.csv"'}
        chunks = _csv_chunks(filters.events())
        return StreamingHttpResponse(
            chunks, content_type="text/csv; charset=utf-8", headers=headers
        )
    events = Paginator(filters.events(), PAGE_SIZE).get_page(request.GET.get("page"))
    return page(request, "audit", {"filters": filters, "events": events})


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
            time = event.time.isoformat(timespec="seconds")
            cells = [time, event.actor, event.topic, event.subject, event.detail]
            writer.writerow(as_text(cell) for cell in cells)
        yield text.getvalue()
        older = events.filter(pk__lt=batch[-1].pk)
