"""The list in which one ticks a document's tags and operations, for a bundle as it is typed.

A bundle's page passes a request to `list_operations()` if `asks_for_operations()`.
"""

from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from registry.forms.bundle_form import CREDENTIAL_FIELDS, BundleForm
from registry.forms.operations import Controls
from registry.lib.jsontext import storable
from registry.lib.threads import run_async
from registry.models import Bundle
from registry.protocol.failures import UpstreamFailure, as_sentence
from registry.sources.openapi.selection import PICK_NOTHING, Operation, Selection, glob_for
from registry.sources.spec import BundleSpec
from registry.sync.detection import DISCOVERY_SECONDS
from registry.sync.temporary_source import temporary_source

_READ_FIELDS = ["kind", "url", "document", "base_url", "operations", *CREDENTIAL_FIELDS]


class _ConnectionForm(BundleForm):
    """What it takes to read the document. It is never saved."""

    class Meta:
        model = Bundle
        fields = _READ_FIELDS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields = {name: self.fields[name] for name in _READ_FIELDS}


def asks_for_operations(request: HttpRequest) -> bool:
    return request.method == "POST" and "operations" in request.GET


def list_operations(request: HttpRequest, stored: Bundle | None) -> HttpResponse:
    """The caller has checked that the user may edit that bundle, or else add one."""
    bundle = stored or Bundle()
    bundle.may_name_files = isinstance(request.user, User) and request.user.is_superuser
    form = _ConnectionForm(request.POST, request.FILES, instance=bundle)
    context: dict[str, Any]
    try:
        spec = _spec_of(form)
        operations = _read_operations(spec)
    except ValidationError as error:
        context = {"errors": error.messages}
    else:
        lists = Controls.posted_in(request.POST).as_lists()
        context = {"groups": _groups(operations, lists)}
    return HttpResponse(storable(render_to_string("registry/operation_list.html", context)))


def _spec_of(form: _ConnectionForm) -> BundleSpec:
    """Raises a ValidationError with what must be mended first."""
    errors = dict(form.errors)
    bundle: Bundle = form.instance
    is_uploaded = bool(bundle.document) and not bundle.url
    if is_uploaded:
        # Nothing is sent anywhere, so the credentials and the base URL can wait.
        errors = {name: errors[name] for name in ("document", "operations") if name in errors}
    if errors:
        raise ValidationError([message for messages in errors.values() for message in messages])
    if bundle.kind != Bundle.Kind.OPENAPI:
        raise ValidationError("Only a bundle of the kind openapi has operations.")
    if not is_uploaded:
        return bundle.spec()
    digest = bundle.document["sha256"]
    return BundleSpec("", bundle.kind, document_digest=digest, document_json=bundle.document_json())


def _read_operations(spec: BundleSpec) -> list[Operation]:
    async def discover() -> list[Operation]:
        # With nothing picked, no tool is built.
        reading = replace(spec, operations=PICK_NOTHING)
        async with temporary_source(reading, DISCOVERY_SECONDS) as source:
            return (await source.discover()).operations

    try:
        operations = run_async(discover())
    except UpstreamFailure as failure:
        raise ValidationError(spec.redactor.text(as_sentence(failure))) from None
    text = spec.redactor.text
    return [
        Operation(method, text(path), tuple(map(text, tags)), text(summary))
        for method, path, tags, summary in operations
    ]


def _groups(operations: list[Operation], lists: dict[str, list[str]]) -> list[dict[str, Any]]:
    """Group the operations by tag, with all that depends on globs, which the page cannot match."""
    selection = Selection(lists)
    by_tag = defaultdict(list)
    for operation in operations:
        for tag in operation.tags or [""]:
            by_tag[tag].append((operation, selection.fits_paths_and_methods(operation)))
    globs = set(lists.get("tags", [])) - {glob_for(tag) for tag in by_tag if tag}
    return [
        {
            "tag": tag,
            "glob": glob_for(tag) if tag else "",
            "fits_other_glob": bool(tag) and any(fnmatchcase(tag, glob) for glob in globs),
            "operations": by_tag[tag],
        }
        for tag in sorted(by_tag, key=lambda tag: (not tag, tag.casefold()))
    ]
