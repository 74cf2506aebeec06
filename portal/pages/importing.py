"""Importing in the browser: first a preview, in which placeholders get their values."""

import json
import secrets
from collections import Counter
from dataclasses import asdict, dataclass, field, replace

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from portal.pages.base import author, for_admins, page
from registry.directory.published import hash_key
from registry.lib import addresses
from registry.lib.documents import InvalidDocument, decode_text
from registry.lib.jsontext import JsonObject, storable
from registry.lib.ordinary_values import is_ordinary
from registry.models import Route
from registry.protocol import as_object
from registry.secrets.encryption import UnreadableSecret, decrypt, encrypt
from registry.secrets.redaction import Redactor
from registry.transfer.commands import masked_command
from registry.transfer.files import UnreadableFile
from registry.transfer.importing import import_file
from registry.transfer.results import EntryResult

# Reports are kept in the session, which every request reads. So they are few and short.
REPORTS_KEPT = 3
LINES_KEPT = 100
DIFFERENCES_KEPT = 20
MAX_DIFFERENCES_PREVIEWED = 500
MAX_ROUTES_SUGGESTED = 200
MAX_NAMED_AS_STALE = 10

_REPORTS_IN_SESSION = "imports"


@dataclass
class _Draft:
    """What the preview's form sends back, encrypted, since the file's secrets must not show."""

    text: str
    values: dict[str, str] = field(default_factory=dict)
    # Each one that a preview has asked for, so that its value can be corrected.
    placeholders: list[str] = field(default_factory=list)
    route_key: str = ""
    # For each entry, a digest of what its preview rested on and showed.
    digests: list[str] = field(default_factory=list)


@for_admins
def import_page(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _report(request) if "report" in request.GET else page(request, "import", {})
    upload = request.FILES.get("file")
    pasted = request.POST.get("text", "")
    try:
        if "sealed" in request.POST:
            return _import(request, _unsealed(request))
        draft = _Draft(decode_text(upload.read()) if upload else pasted)
        return _preview(request, draft, _run(request, draft))
    except (UnreadableFile, UnreadableSecret) as error:
        return page(request, "import", {"error": error, "text": pasted})
    except InvalidDocument as error:
        return page(request, "import", {"error": f"The file is {error}.", "text": pasted})


def _unsealed(request: HttpRequest) -> _Draft:
    try:
        return _Draft(**json.loads(decrypt(request.POST["sealed"])))
    except (ValueError, TypeError):
        raise UnreadableFile("This preview cannot be read. Start again.") from None


def _with_choices(request: HttpRequest, draft: _Draft) -> _Draft:
    """Add what has been typed into the preview."""
    form = request.POST
    typed = zip(form.getlist("placeholder"), form.getlist("value"), strict=False)
    values = draft.values | {name: value for name, value in typed if value}
    route_key = storable(form.get("route", draft.route_key).strip())
    return replace(draft, values=values, route_key=route_key)


def _run(
    request: HttpRequest, draft: _Draft, previewed: list[EntryResult] | None = None
) -> list[EntryResult]:
    """Make a dry run, or carry out the one that is given."""
    return import_file(
        draft.text.encode(errors="replace"),
        draft.values,
        author(request, "by an import"),
        dry_run=previewed is None,
        route_key=draft.route_key,
        previewed=previewed or (),
    )


def _preview(
    request: HttpRequest, draft: _Draft, results: list[EntryResult], error: str = ""
) -> HttpResponse:
    draft.digests = [_digest(result) for result in results]
    needed = [name for result in results for name in result.needed]
    draft.placeholders = list(dict.fromkeys([*draft.placeholders, *needed]))
    servers = [each.entry for each in results if each.entry.kind == "bundle"]
    context = {
        "error": error,
        "lines": [_line(result, is_preview=True) for result in results],
        "sealed": encrypt(json.dumps(asdict(draft))),
        # Whether each has been given a value already.
        "needed": [(name, name in draft.values) for name in draft.placeholders],
        "offers_route": any(not entry.is_from_export for entry in servers),
        "has_filters": any(entry.tool_filter.sources for entry in servers),
        "route_key": draft.route_key,
        "route_keys": Route.objects.values_list("route_key", flat=True)[:MAX_ROUTES_SUGGESTED],
    }
    return page(request, "import", context)


def _import(request: HttpRequest, shown: _Draft) -> HttpResponse:
    draft = _with_choices(request, shown)
    if "preview" in request.POST:
        return _preview(request, draft, _run(request, draft))
    previewed = _run(request, shown)
    pairs = zip(previewed, shown.digests, strict=False)
    if stale := [result.entry.name for result, digest in pairs if _digest(result) != digest]:
        names = ", ".join(stale[:MAX_NAMED_AS_STALE])
        error = f"Since your preview, someone has changed: {names}. This is a new preview."
        return _preview(request, draft, _run(request, draft), error)
    if draft.route_key:
        with_route = _run(request, draft)
        route = with_route[-1]
        if route.has_failed:
            return _preview(request, draft, with_route, "The route cannot be saved.")
        if draft.route_key != shown.route_key and route.outcome == "updated":
            error = (
                "That route exists already. Check what would change in it, and press Import again."
            )
            return _preview(request, draft, with_route, error)
        previewed = [*previewed, route]
    lines = [_line(result, is_preview=False) for result in _run(request, draft, previewed)]
    counts = Counter(line["outcome"] for line in lines)
    if len(lines) > LINES_KEPT:
        lines.sort(key=lambda line: (not line["problems"], line["outcome"] == "unchanged"))
    report = {"lines": lines[:LINES_KEPT], "counts": [*counts.items()], "total": len(lines)}
    token = secrets.token_hex(8)
    reports = [*request.session.get(_REPORTS_IN_SESSION, {}).items(), (token, report)]
    request.session[_REPORTS_IN_SESSION] = dict(reports[-REPORTS_KEPT:])
    return redirect(f"{reverse('import')}?report={token}")


def _report(request: HttpRequest) -> HttpResponse:
    report = request.session.get(_REPORTS_IN_SESSION, {}).get(request.GET["report"])
    return page(request, "import", report | {"is_done": True} if report else {"is_gone": True})


def _digest(result: EntryResult) -> str:
    sentences = [difference.sentence for difference in result.differences]
    return hash_key(ascii([result.stamp, result.outcome, sentences]))[:16]


def _line(result: EntryResult, *, is_preview: bool) -> JsonObject:
    outcome = "unchanged" if result.outcome == "skipped" else result.outcome
    if result.has_failed:
        outcome = "needs a value" if is_preview and result.needed else "failed"
    limit = MAX_DIFFERENCES_PREVIEWED if is_preview else DIFFERENCES_KEPT
    differences = [difference.sentence for difference in result.differences[:limit]]
    if more := len(result.differences) - len(differences):
        differences.append(f"And {more:,} more.")
    if outcome == "needs a value" and result.stamp:
        differences = ["Type its value and press Preview again, to see what this changes."]
    return {
        "name": result.entry.name,
        "kind": result.entry.kind,
        "outcome": outcome,
        "server": _shown_server(result.entry.members) if is_preview else "",
        "differences": differences,
        "problems": result.problems,
    }


def _shown_server(members: JsonObject) -> str:
    """Its URL or its command. An entry that has failed may hold anything, of any type."""
    if isinstance(url := members.get("url"), str):
        return "" if addresses.url_problem(url) else addresses.masked(url)
    command = members.get("command") or []
    words = list(map(str, command)) if isinstance(command, list) else str(command).split()
    env = as_object(members.get("env"))
    hidden = [str(value) for name, value in env.items() if not is_ordinary(name, str(value))]
    return masked_command(words, Redactor(hidden))
