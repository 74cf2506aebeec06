"""Checks that several models' `clean()` share. A fault is a message about one field."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

from django.conf import settings
from django.core.exceptions import ValidationError
from yarl import URL

from registry.lib import addresses
from registry.lib.jsontext import storable
from registry.outbound.guard import AddressRefused, is_numeric

# Pairs of a field's name and a message.
Faults = Iterator[tuple[str, str]]


def raise_faults(faults: Iterable[tuple[str, str]]) -> None:
    """Raise one ValidationError with all the faults, if there are any."""
    errors: dict[str, list[str]] = {}
    for field, message in faults:
        errors.setdefault(field, []).append(storable(message))
    if errors:
        raise ValidationError(errors)


def url_fault(url: str) -> str | None:
    """Say why the portal cannot or may not request a URL. Returns None if it can.

    Only an IP address meets the address guard here. A host name does so at each connection.
    """
    if problem := addresses.url_problem(url):
        return problem
    parsed = URL(url)
    host = parsed.raw_host or ""
    if is_numeric(host):
        try:
            settings.ADDRESS_POLICY.check(host, host, parsed.port or 0)
        except AddressRefused as refusal:
            return f"Refused: {refusal}."
    return None


def header_value_fault(value: str) -> str | None:
    """Say why a text cannot be sent in a header. The answer completes "The value …"."""
    if not (value.isascii() and value.isprintable()):
        return "must be printable ASCII on one line"
    return None


def advice_on_unknown(name: str, known: Collection[str]) -> str:
    """Suggest the known name that was probably meant, or else list them all."""
    similar = get_close_matches(name, known, n=1)
    return f"Did you mean {similar[0]}?" if similar else f"Use {', '.join(known)}."
