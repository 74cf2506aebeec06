"""Reading what a page sends: numbers, texts of several lines, and rows of names and values."""

from collections.abc import Iterable
from itertools import zip_longest

from django.core.exceptions import ValidationError
from django.http import QueryDict

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from testbench.refusals import Refused

# Any number of so many digits fits a database's 64-bit integer.
MAX_DIGITS = 17


def number_or_zero(text: str | None) -> int:
    """Parse a whole number. Anything else gives 0, which is also no row's primary key."""
    if text and text.isascii() and text.isdigit() and len(text) <= MAX_DIGITS:
        return int(text)
    return 0


def posted_rows(form: QueryDict, *columns: str) -> list[tuple[str, ...]]:
    """Read rows whose first columns are a name and a value. A row with neither is left out."""
    rows = []
    cells = [form.getlist(column) for column in columns]
    for name, value, *others in zip_longest(*cells, fillvalue=""):
        if name.strip() or value:
            rows.append((name.strip(), value, *others))
    return rows


def check_row_names(rows: Iterable[tuple[str, ...]]) -> None:
    """Raise ValidationError unless each row has a name of its own."""
    seen = set()
    for name, *_ in rows:
        if not name:
            raise ValidationError("Each row needs a name.")
        if name in seen:
            raise ValidationError(f"{name} has two rows.")
        seen.add(name)


def json_object_in(text: str, label: str) -> JsonObject:
    """An empty text is an empty object. `label` starts the sentence of a refusal."""
    try:
        value = jsontext.parse(text.strip() or "{}")
    except jsontext.InvalidJson as error:
        raise Refused(f"{label} is {error}.") from None
    if not isinstance(value, dict):
        raise Refused(f"{label} must be a JSON object.")
    return value
