"""The box from which a bundle is added: it previews the tools of a URL, a command or a file.

A page includes registry/finder/box.html above a BundleForm, and has a view that calls `preview()`.
"""

import json
import re
import shlex
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.text import slugify

from registry.catalog import names
from registry.forms.documents import DocumentField
from registry.forms.fields import CommandField, NamedValuesField
from registry.forms.sandbox import SandboxField, control_values
from registry.lib import limits
from registry.lib.jsontext import storable
from registry.lib.threads import run_async
from registry.models import AuditEvent, Bundle
from registry.models.audit_trail import Topic
from registry.models.bundle_rules import bundle_faults
from registry.protocol.failures import HttpRefusal, InvalidReply, UpstreamFailure, as_sentence
from registry.sources.openapi.source import discover_document
from registry.sources.openapi.uploads import Upload
from registry.sources.spec import BundleSpec
from registry.sync.detection import Detection, WantsCredential, detect
from registry.transfer.commands import masked_command

MAX_TOOLS_SHOWN = 200
MAX_PROBLEMS_SHOWN = 10
# Exposed names start with the ID, and have at most 64 characters.
MAX_SUGGESTED_ID = 24
# A file's tools can be built only with some base URL. This one is never requested.
_STAND_IN_BASE_URL = "https://preview.invalid"

_URL = re.compile(r"[A-Za-z][\w+.-]*://")
_URL_WITHOUT_SCHEME = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+)[:/]\S*")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# Words that say nothing about a server, in its name or its host's.
_FILLERS = {"mcp", "server", "servers", "api", "www"}


class FinderForm(forms.Form):
    address = forms.CharField(required=False)
    document = DocumentField()
    key = forms.CharField(required=False)
    key_header = forms.CharField(required=False)
    variables = NamedValuesField()
    sandbox = SandboxField()

    max_document_bytes = limits.DOCUMENT_BYTES

    def __init__(self, data: Any = None, files: Any = None, *, allows_commands: bool) -> None:
        super().__init__(data, files)
        self.allows_commands = allows_commands
        # This bundle is never saved.
        self.bundle = Bundle(bundle_id="preview", kind=Bundle.Kind.MCP)
        self.bundle.may_name_files = allows_commands
        # What the page puts into the bundle's form. The spec has files' contents in their place.
        self.typed_values: dict[str, Any] = {}

    def clean(self) -> None:
        if self.errors:
            return
        typed = self.cleaned_data
        address = typed["address"]
        if typed["document"]:
            self._take_document()
            self._keep_typed_values()
            return
        if not address:
            raise ValidationError("Type something into the box first, or choose a file.")
        if _URL_WITHOUT_SCHEME.fullmatch(address):
            raise ValidationError("A URL must start with http:// or https://.")
        if _URL.match(address):
            self.bundle.url = address
            self.bundle.api_key = typed["key"]
            self.bundle.api_key_header = typed["key_header"]
        elif self.allows_commands:
            self._take_command(address)
        else:
            raise ValidationError(
                "Type a URL that starts with http:// or https://. Only an admin can add a command."
            )
        self._keep_typed_values()
        # These are the rules of saving, with the address guard and the stdio policy.
        faults = self.bundle.take_file_references(None) or list(bundle_faults(self.bundle, None))
        if faults:
            raise ValidationError([message for _, message in faults])

    def _keep_typed_values(self) -> None:
        bundle = self.bundle
        self.typed_values = {
            "url": bundle.url,
            "command": shlex.join(bundle.command),
            "env": NamedValuesField.rows_of(bundle.env, bundle.plain_values),
            "api_key": bundle.api_key,
            **control_values(bundle.sandbox),
        }

    def _take_document(self) -> None:
        """Nothing is sent anywhere, so the rules of saving can wait for the form."""
        typed = self.cleaned_data
        if typed["address"]:
            raise ValidationError("Fill in the box or choose a file, not both.")
        self.bundle.kind = Bundle.Kind.OPENAPI
        self.bundle.document = typed["document"]
        self.bundle.upload = self["document"].data.upload
        self.bundle.api_key = typed["key"]
        self.bundle.api_key_header = typed["key_header"]

    def _take_command(self, line: str) -> None:
        words = CommandField().to_python(line)
        env = self.cleaned_data["variables"]
        # READMEs put variables in front of a command, as a shell takes them.
        while words and _ASSIGNMENT.match(words[0]):
            name, _, value = words.pop(0).partition("=")
            env[name] = value
        self.bundle.transport = Bundle.Transport.STDIO
        self.bundle.command = words
        self.bundle.env = env
        self.bundle.sandbox = self.cleaned_data["sandbox"]
        self.bundle.plain_values = NamedValuesField.plain_names_in(self["variables"].data)


def preview(request: HttpRequest, *, allows_commands: bool) -> HttpResponse:
    """Preview what is in the box. The caller has checked that the user may add a bundle."""
    form = FinderForm(request.POST, request.FILES, allows_commands=allows_commands)
    if form.is_valid() and form.bundle.upload:
        context = _preview_upload(form.bundle.spec(), form.bundle.upload, form.typed_values)
    elif form.is_valid():
        spec = form.bundle.spec()
        if spec.command:
            _audit_command(request, spec)
        context = _preview_server(spec, form.typed_values)
    else:
        context = {"errors": [error for errors in form.errors.values() for error in errors]}
    return HttpResponse(storable(render_to_string("registry/finder/result.html", context)))


def _audit_command(request: HttpRequest, spec: BundleSpec) -> None:
    command = masked_command(spec.command, spec.redactor)
    AuditEvent.objects.note(
        Topic.CONFIGURATION,
        request.user.get_username(),
        "bundle preview",
        f"Ran a command to preview its tools: {command}",
    )


def _preview_server(spec: BundleSpec, typed: dict[str, Any]) -> dict[str, Any]:
    try:
        spec.require_secrets()
        return _context_of(run_async(detect(spec)), typed)
    except WantsCredential as wanted:
        context: dict[str, Any] = {"wants_credential": True, "was_key_sent": bool(spec.api_key)}
        context["errors"] = [spec.redactor.text(as_sentence(wanted.refusal))]
        if wanted.offers_oauth:
            values = _form_values(spec, _suggested_id("", spec), typed)
            context["oauth_values"] = json.dumps(
                values | {"auth": Bundle.Auth.PER_USER, "api_key": "", "api_key_header": ""}
            )
    except UpstreamFailure as failure:
        context = {"errors": [spec.redactor.text(as_sentence(failure))]}
        context["is_command"] = bool(spec.command)
        context["has_answered"] = isinstance(failure, HttpRefusal | InvalidReply)
    return context | {"values": json.dumps(_form_values(spec, _suggested_id("", spec), typed))}


def _preview_upload(spec: BundleSpec, upload: Upload, typed: dict[str, Any]) -> dict[str, Any]:
    try:
        discovery = discover_document(upload.json, replace(spec, base_url=_STAND_IN_BASE_URL))
    except UpstreamFailure as failure:
        return {"errors": [spec.redactor.text(as_sentence(failure))]}
    detection = Detection(spec, discovery, upload.description["title"])
    needs_base_url = bool(spec.api_key) or not spec.document_origin
    return _context_of(detection, typed, upload.packed()) | {"needs_base_url": needs_base_url}


def _context_of(
    detection: Detection, typed: dict[str, Any], packed_document: str = ""
) -> dict[str, Any]:
    spec = detection.spec
    discovery = detection.discovery
    # A manifest dictates the ID.
    is_dictated = spec.kind == Bundle.Kind.MANIFEST and names.is_legal(detection.name)
    bundle_id = detection.name if is_dictated else _suggested_id(detection.name, spec)
    problems = sorted(discovery.problems, key=lambda problem: problem.severity != "error")
    return {
        "kind": Bundle.Kind(spec.kind).label,
        "discovery": discovery,
        "tools": discovery.contents.tools[:MAX_TOOLS_SHOWN] if discovery.contents else [],
        "problems": [problem.as_json(spec) for problem in problems[:MAX_PROBLEMS_SHOWN]],
        "bundle_id": bundle_id,
        "is_id_taken": is_dictated and Bundle.objects.filter(bundle_id=bundle_id).exists(),
        "values": json.dumps(
            _form_values(spec, bundle_id, typed) | {"document_kept": packed_document}
        ),
    }


def _form_values(spec: BundleSpec, bundle_id: str, typed: dict[str, Any]) -> dict[str, Any]:
    """What the page puts into the bundle's form, by field."""
    return {
        "bundle_id": bundle_id,
        "kind": spec.kind,
        "transport": Bundle.Transport.AUTO,
        **typed,
        "auth": Bundle.Auth.KEY,
        "api_key_header": spec.api_key_header,
    }


def _suggested_id(own_name: str, spec: BundleSpec) -> str:
    """Make an ID that is not taken, from the server's own name, or else its host or program."""
    host = urlsplit(spec.url).hostname or ""
    program = spec.command[0] if spec.command else ""
    stems = map(_as_id, [own_name, host.rpartition(".")[0], program])
    stem = next(filter(names.is_legal, stems), "server")
    similar = Bundle.objects.filter(bundle_id__istartswith=stem)
    taken = {bundle_id.lower() for bundle_id in similar.values_list("bundle_id", flat=True)}
    candidates = [stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2))]
    return next(candidate for candidate in candidates if candidate not in taken)


def _as_id(name: str) -> str:
    words = re.split(r"[-_]+", slugify(name.rpartition("/")[2].replace(".", "-")))
    return "-".join(word for word in words if word not in _FILLERS)[:MAX_SUGGESTED_ID].strip("-")
