"""The control that takes an OpenAPI document as a file, in a bundle's form and in its box."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from registry.lib import limits
from registry.lib.documents import InvalidDocument
from registry.lib.jsontext import JsonObject
from registry.sources.openapi.uploads import Upload, unpack

NAME = "document"
# What each file of a request has turned out to be: a document, or the reason why it is none.
_outcomes: WeakKeyDictionary[Any, Upload | str] = WeakKeyDictionary()


def read_ahead(request: HttpRequest) -> None:
    """Read the request's file now. A view calls this before it takes a lock."""
    if file := request.FILES.get(NAME):
        _outcome_of(file)


def _outcome_of(file: Any) -> Upload | str:
    if file not in _outcomes:
        try:
            _outcomes[file] = Upload.read(file.read(limits.DOCUMENT_BYTES + 1))
        except InvalidDocument as error:
            _outcomes[file] = f"{file.name} is {error}."
    return _outcomes[file]


class Posted(NamedTuple):
    upload: Upload | None = None
    error: str = ""
    is_removed: bool = False


class DocumentWidget(forms.Widget):
    """No page can fill in a file input, so a file that was read comes back in a hidden field."""

    template_name = "registry/widgets/document.html"
    needs_multipart_form = True

    class Media:
        css = {"all": ["registry/openapi.css"]}
        js = ["registry/document.js"]

    def __init__(self) -> None:
        super().__init__()
        # The description of the document that the bundle has now.
        self.stored: JsonObject = {}
        # Django asks for a widget's value several times.
        self._posted: Posted | None = None

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        return super().get_context(name, None, attrs) | {
            "stored": self.stored,
            "posted": value if isinstance(value, Posted) else Posted(),
            "max_bytes": limits.DOCUMENT_BYTES,
        }

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Posted:
        if self._posted is None:
            self._posted = _posted_in(data, files)
        return self._posted

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        return False


def _posted_in(data: Any, files: Any) -> Posted:
    is_removed = bool(data.get(f"{NAME}_remove"))
    if file := files.get(NAME):
        outcome = _outcome_of(file)
        return Posted(error=outcome) if isinstance(outcome, str) else Posted(outcome)
    if is_removed or not data.get(f"{NAME}_kept"):
        return Posted(is_removed=is_removed)
    try:
        return Posted(Upload.read(unpack(data[f"{NAME}_kept"])))
    except InvalidDocument as error:
        return Posted(error=f"The file is {error}. Choose it again.")


class DocumentField(forms.Field):
    """Its value is the description of the document that the bundle is to have."""

    def __init__(self) -> None:
        size = limits.DOCUMENT_BYTES // limits.MIB
        super().__init__(
            label="OpenAPI file",
            required=False,
            widget=DocumentWidget,
            help_text="Upload the OpenAPI document if it has no URL. "
            f"It can be JSON or YAML, of up to {size} MiB.",
        )

    def to_python(self, value: Any) -> JsonObject:
        if value.error:
            raise ValidationError(value.error)
        if value.upload:
            return dict(value.upload.description)
        return {} if value.is_removed else dict(self.widget.stored)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(data.error) or self.to_python(data) != (initial or {})
