"""The library of system prompts."""

from contextlib import suppress
from pathlib import PurePath
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse

from registry.lib import jsontext
from registry.lib.documents import InvalidDocument, decode_text, read_document
from registry.lib.jsontext import storable
from registry.protocol import as_object
from testbench.models import SystemPrompt
from testbench.pages.panes import go_to
from testbench.pages.visits import Visit, bench_view, row_number
from testbench.refusals import Missing, Refused
from testbench.templatetags.bench import bench_url

MAX_IMPORTED = 500


def _named(visit: Visit) -> SystemPrompt:
    number = row_number(visit.query.get("system"))
    found: SystemPrompt | None = visit.owned(SystemPrompt).filter(pk=number).first()
    if number and not found:
        raise Missing("There is no such system prompt. It may have been deleted.")
    return found or SystemPrompt(team=visit.posted_team() if visit.teams else None)


def editing(visit: Visit) -> dict[str, Any]:
    with suppress(Missing):
        return {"edited": _named(visit)}
    return {"edited": SystemPrompt(), "is_missing": True}


def _library(visit: Visit, number: int | None, news: str) -> HttpResponse:
    query = {"conversation": visit.query.get("conversation"), "system": number or "new"}
    return go_to(bench_url("playground", visit.place, **query), news)


def _store(prompt: SystemPrompt, name: str, text: str) -> None:
    prompt.name, prompt.text = storable(name.strip()), storable(text.replace("\r\n", "\n").strip())
    if not (prompt.name and prompt.text):
        raise Refused("A system prompt needs a name and a text.")
    try:
        prompt.full_clean()
    except ValidationError as error:
        raise Refused(f"{prompt.name[:100]}: {' '.join(error.messages)}") from None
    prompt.save()


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    _store(prompt := _named(visit), visit.form.get("name", ""), visit.form.get("text", ""))
    return _library(visit, prompt.pk, "Saved.")


@bench_view("POST")
def delete(visit: Visit) -> HttpResponse:
    SystemPrompt.objects.filter(pk=_named(visit).pk).delete()
    return _library(visit, None, "Deleted.")


@bench_view("GET")
def export(visit: Visit) -> HttpResponse:
    entries = list(visit.owned(SystemPrompt).values("name", "text"))
    headers = {"Content-Disposition": 'attachment; filename="system-prompts.json"'}
    body = jsontext.to_indented_text(entries) + "\n"
    return HttpResponse(body, content_type="application/json", headers=headers)


def _entries(file_name: str, raw: bytes) -> list[tuple[str, str]]:
    """An export, or any other file as the text of one prompt."""
    try:
        text = decode_text(raw)
        if not file_name.lower().endswith(".json"):
            return [(PurePath(file_name).stem[:100], text)]
        listed = read_document(text)
    except InvalidDocument as error:
        raise Refused(f"{file_name} is {error}.") from None
    entries = list(map(as_object, listed if isinstance(listed, list) else [listed]))
    if len(entries) > MAX_IMPORTED:
        raise Refused(f"{file_name} has more than the limit of {MAX_IMPORTED} prompts.")
    for number, entry in enumerate(entries, start=1):
        if not (isinstance(entry.get("name"), str) and isinstance(entry.get("text"), str)):
            raise Refused(f'Entry {number} of {file_name} needs the strings "name" and "text".')
    return [(entry["name"], entry["text"]) for entry in entries]


@bench_view("POST")
def import_file(visit: Visit) -> HttpResponse:
    """Nothing is overwritten: a name that has another text gets a number."""
    if (upload := visit.request.FILES.get("file")) is None:
        raise Refused("Choose a file.")
    added, team = 0, visit.posted_team()
    with transaction.atomic():
        known = dict(SystemPrompt.objects.filter(team=team).values_list("name", "text"))
        for name, text in _entries(upload.name or "", upload.read()):
            text, stem = storable(text.replace("\r\n", "\n").strip()), storable(name.strip())
            names = (f"{stem[:94]} ({n})" if n > 1 else stem for n in range(1, len(known) + 2))
            name = next(each for each in names if known.get(each, text) == text)
            if name not in known:
                _store(SystemPrompt(team=team), name, text)
                known[name], added = text, added + 1
    return _library(visit, None, f"Imported {added} new.")
