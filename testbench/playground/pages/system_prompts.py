"""The Playground's library of system prompts: editing, exporting and importing them."""

from pathlib import PurePath

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse
from django.utils.text import Truncator

from registry.forms.stale import SHOWN_CHARACTERS, STAMP, refusal_if_stale, stamp_of
from registry.lib import jsontext
from registry.lib.documents import InvalidDocument, decode_text, read_document
from registry.lib.jsontext import storable
from registry.lib.newlines import with_unix_newlines
from registry.models import PortalState
from registry.protocol import as_object
from testbench.models import SystemPrompt
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero
from testbench.pages.navigation import bench_url, load_in_pane
from testbench.pages.stale import refuse_if_stale
from testbench.pages.visits import Visit
from testbench.refusals import NotFound, Refused, Stale

MAX_IMPORTED = 500
MAX_RENAMED_SHOWN = 3


def named_or_new_prompt(visit: Visit) -> SystemPrompt:
    """Return the system prompt that the query names, or an unsaved one if it names none."""
    prompt_id = number_or_zero(visit.query.get("system"))
    if not prompt_id:
        return SystemPrompt(team=visit.posted_team() if visit.teams else None)
    prompt: SystemPrompt | None = visit.team_rows(SystemPrompt).filter(pk=prompt_id).first()
    if prompt is None:
        raise NotFound("There is no such system prompt. It may have been deleted.")
    return prompt


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    with transaction.atomic():
        # So that of two saves at once, the second sees the first.
        PortalState.lock()
        prompt = named_or_new_prompt(visit)
        refuse_if_stale(visit, prompt)
        change = "Changed" if prompt.pk else "Added"
        _store(prompt, visit.form.get("name", ""), visit.form.get("text", ""))
        visit.audit(prompt, f"{change} in the Test Bench.")
    return _back_to_library(visit, prompt.pk, "Saved.")


@bench_view("POST")
def delete(visit: Visit) -> HttpResponse:
    prompt = named_or_new_prompt(visit)
    if prompt.pk:
        if refusal_if_stale(prompt, visit.form.get(STAMP, "")):
            raise Stale(
                f"Nothing was deleted, since {prompt} has changed after you opened it. Its text is "
                f"now “{Truncator(prompt.text).chars(SHOWN_CHARACTERS)}”. Press Delete again to "
                "delete that.",
                stamp_of(prompt),
            )
        visit.audit(prompt, "Deleted in the Test Bench.")
        prompt.delete()
    return _back_to_library(visit, None, "Deleted.")


@bench_view("GET")
def export(visit: Visit) -> HttpResponse:
    entries = list(visit.team_rows(SystemPrompt).values("name", "text"))
    headers = {"Content-Disposition": 'attachment; filename="system-prompts.json"'}
    body = jsontext.to_indented_text(entries) + "\n"
    return HttpResponse(body, content_type="application/json", headers=headers)


@bench_view("POST")
def import_file(visit: Visit) -> HttpResponse:
    """Add a file's prompts to a team's library. Nothing is overwritten, or added twice."""
    upload = visit.request.FILES.get("file")
    if upload is None:
        raise Refused("Choose a file.")
    team = visit.posted_team()
    entries = _read_prompts(upload.name or "", upload.read())
    added = 0
    renamed = []
    with transaction.atomic():
        PortalState.lock()
        library = dict(SystemPrompt.objects.filter(team=team).values_list("name", "text"))
        for raw_name, raw_text in entries:
            text = _cleaned_text(raw_text)
            wanted_name = storable(raw_name.strip())
            name = _name_for_import(library, wanted_name, text)
            if name in library:
                continue
            prompt = SystemPrompt(team=team)
            _store(prompt, name, text)
            visit.audit(prompt, "Imported in the Test Bench.")
            library[name] = text
            added += 1
            if name != wanted_name:
                renamed.append(name)
    return _back_to_library(visit, None, _import_summary(added, len(entries) - added, renamed))


def _import_summary(added: int, known: int, renamed: list[str]) -> str:
    sentences = [f"Imported {added} new."]
    if known:
        sentences.append(f"The library had {known} already.")
    if renamed:
        names = ", ".join(renamed[:MAX_RENAMED_SHOWN])
        others = len(renamed) - MAX_RENAMED_SHOWN
        more = f", and {others} more" if others > 0 else ""
        sentences.append(f"Numbered, since the name was taken: {names}{more}.")
    return " ".join(sentences)


def _read_prompts(file_name: str, content: bytes) -> list[tuple[str, str]]:
    """Read the names and texts in an export. Any other file is the text of one prompt."""
    try:
        text = decode_text(content)
        if not file_name.lower().endswith(".json"):
            return [(PurePath(file_name).stem[:100], text)]
        document = read_document(text, allow_yaml=False)
    except InvalidDocument as error:
        raise Refused(f"{file_name} is {error}.") from None
    entries = document if isinstance(document, list) else [document]
    if len(entries) > MAX_IMPORTED:
        raise Refused(f"{file_name} has more than the limit of {MAX_IMPORTED} prompts.")
    prompts = []
    for number, entry in enumerate(entries, start=1):
        match as_object(entry):
            case {"name": str(name), "text": str(text)}:
                prompts.append((name, text))
            case _:
                raise Refused(f'Entry {number} of {file_name} needs the strings "name" and "text".')
    return prompts


def _name_for_import(library: dict[str, str], wanted: str, text: str) -> str:
    """Return the wanted name, with a number after it if the library has another text under it."""
    name = wanted
    number = 1
    while name in library and library[name] != text:
        number += 1
        # The cut leaves room for the number in a name of 100 characters.
        name = f"{wanted[:94]} ({number})"
    return name


def _cleaned_text(text: str) -> str:
    return storable(with_unix_newlines(text).strip())


def _store(prompt: SystemPrompt, name: str, text: str) -> None:
    prompt.name = storable(name.strip())
    prompt.text = _cleaned_text(text)
    if not (prompt.name and prompt.text):
        raise Refused("A system prompt needs a name and a text.")
    try:
        prompt.full_clean()
    except ValidationError as error:
        raise Refused(f"{prompt.name[:100]}: {' '.join(error.messages)}") from None
    prompt.save()


def _back_to_library(visit: Visit, prompt_id: int | None, toast: str) -> HttpResponse:
    query = {"conversation": visit.query.get("conversation"), "system": prompt_id or "new"}
    return load_in_pane(bench_url("playground", visit.server_query, **query), toast)
