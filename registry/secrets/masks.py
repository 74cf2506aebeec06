"""Masks: what forms and the API show in place of a stored secret.

A model lists its secrets in `secret_fields`, each with its shape and with where it is sent:

    class Hook(SecretsMixin):
        secret_fields = (SecretUrl("url"), SecretValue("token", sent_to=[Origins("url")]))

An edit starts with `mask_secrets()`, and the model's `clean()` calls `restore_secrets()` for the
masks that the edit has left in place. A secret is not restored if the edit points the row somewhere
new. Otherwise an editor could have it sent to a server of their own and read it there.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from django.db import models

from registry.lib import addresses
from registry.lib.addresses import MASK

_MOVED = "Send this secret again, or clear it: it would now go somewhere new."
_MISSING = f"No value is stored behind this mask ({MASK}). Send the value itself."
_MADE_PLAIN = "Send its value again to make it plain. A stored secret is never shown."
_URL_MOVED = (
    "Send the URL's password and query values again: it now has a new origin "
    "(scheme, host or port)."
)
_URL_MISSING = f"The URL has a mask ({MASK}) where no value is stored. Send that value."


def origin_of(url: str) -> str | None:
    """Find a URL's scheme, host and port. Returns None if it is empty, or only a path."""
    return addresses.origin(url) if urlsplit(url).netloc else None


def origins_of(row: models.Model, attribute: str = "urls") -> set[str]:
    """Find the origins of the URL, or the list of URLs, that a row has in an attribute."""
    value = getattr(row, attribute)
    urls = [value] if isinstance(value, str) else value
    return {origin for origin in map(origin_of, urls) if origin}


@dataclass(frozen=True)
class Origins:
    """A destination: the servers in an attribute with URLs. An edit may drop one, but add none."""

    attribute: str

    def is_new(self, row: models.Model, stored: models.Model) -> bool:
        return not origins_of(row, self.attribute) <= origins_of(stored, self.attribute)


@dataclass(frozen=True)
class Exactly:
    """A destination: an attribute, such as a command, that an edit must leave as it is."""

    attribute: str

    def is_new(self, row: models.Model, stored: models.Model) -> bool:
        return bool(getattr(row, self.attribute) != getattr(stored, self.attribute))


Destination = Origins | Exactly


class Restored(NamedTuple):
    """A field's value with its secrets put back, and a message for each mask that was refused."""

    value: Any
    faults: Sequence[str] = ()


# "line" and "lines" are texts that are secret as a whole, of one line or of any number. A "url" has
# secret parts, and a "plain" value has none.
Shape = Literal["line", "lines", "url", "plain"]
Rewrite = Callable[[str, Shape], str]


def always_mask(secret: str) -> str:
    return MASK


def mask_unless_empty(secret: str) -> str:
    return MASK if secret else ""


@dataclass(frozen=True)
class SecretField(ABC):
    """A field that holds secrets. Each shape of field is a subclass."""

    name: str
    _: KW_ONLY
    # Where the secret goes. If any of these is new, the secret must be sent again.
    sent_to: Sequence[Destination]
    # The message for that case.
    if_moved: str = _MOVED
    # The message for a mask with no secret behind it. With None, that is no fault.
    if_missing: str | None = _MISSING
    # Gives what is shown in place of one secret.
    hide: Callable[[str], str] = always_mask

    @abstractmethod
    def masked(self, value: Any) -> Any:
        """Copy the field's value, with a mask in place of each secret."""

    def masked_in(self, row: models.Model) -> Any:
        """Give the field's value in a row as it may be shown."""
        return self.masked(getattr(row, self.name))

    @abstractmethod
    def restored(self, row: models.Model, stored: models.Model) -> Restored:
        """Copy the field's value in the edited row, with the stored secrets in place of masks."""

    @abstractmethod
    def rewritten(self, row: models.Model, rewrite: Rewrite) -> Any:
        """Copy the field's value in a row, with each text that may hold a secret rewritten."""

    def has_moved(self, row: models.Model, stored: models.Model) -> bool:
        return any(destination.is_new(row, stored) for destination in self.sent_to)


@dataclass(frozen=True, kw_only=True)
class SecretValue(SecretField):
    """A text that is secret as a whole, such as an API key."""

    hide: Callable[[str], str] = mask_unless_empty

    def masked(self, value: str) -> str:
        return self.hide(value)

    def rewritten(self, row: models.Model, rewrite: Rewrite) -> str:
        return rewrite(getattr(row, self.name), "line")

    def restored(self, row: models.Model, stored: models.Model) -> Restored:
        value = getattr(row, self.name)
        if value != MASK:
            return Restored(value)
        secret = getattr(stored, self.name)
        if not secret and self.if_missing:
            return Restored(MASK, [self.if_missing])
        if self.has_moved(row, stored):
            return Restored(MASK, [self.if_moved])
        return Restored(secret)


@dataclass(frozen=True, kw_only=True)
class SecretMapping(SecretField):
    """A mapping whose values are secret, such as headers. In a message, {name} is the key."""

    if_moved: str = f"{{name}}: {_MOVED}"
    if_missing: str | None = f"{{name}}: {_MISSING}"
    # The row's attribute that lists the keys whose values are no secrets, if it has one.
    plain_names_in: str = ""
    shape: Shape = "line"

    def masked(self, value: dict[str, str]) -> dict[str, str]:
        return {name: self.hide(secret) for name, secret in value.items()}

    def masked_in(self, row: models.Model) -> dict[str, str]:
        values = getattr(row, self.name)
        plain = {name: values[name] for name in self._plain_names(row) if name in values}
        return self.masked(values) | plain

    def restored(self, row: models.Model, stored: models.Model) -> Restored:
        values = dict(getattr(row, self.name))
        secrets = getattr(stored, self.name)
        masked_names = [name for name, value in values.items() if value == MASK]
        has_moved = bool(masked_names) and self.has_moved(row, stored)
        newly_plain = self._plain_names(row) - self._plain_names(stored)
        faults = []
        for name in masked_names:
            if name not in secrets:
                if self.if_missing:
                    faults.append(self.if_missing.format(name=name))
            elif name in newly_plain:
                faults.append(f"{name}: {_MADE_PLAIN}")
            elif has_moved:
                faults.append(self.if_moved.format(name=name))
            else:
                values[name] = secrets[name]
        return Restored(values, faults)

    def rewritten(self, row: models.Model, rewrite: Rewrite) -> dict[str, str]:
        plain_names = self._plain_names(row)
        return {
            name: rewrite(value, "plain" if name in plain_names else self.shape)
            for name, value in getattr(row, self.name).items()
        }

    def _plain_names(self, row: models.Model) -> set[str]:
        return set(getattr(row, self.plain_names_in)) if self.plain_names_in else set()


@dataclass(frozen=True, kw_only=True)
class SecretUrl(SecretField):
    """A URL whose password and query values are secret. They go only to the URL's own server."""

    sent_to: Sequence[Destination] = ()
    if_moved: str = _URL_MOVED
    if_missing: str = _URL_MISSING
    # Gives the part of a URL that names its server.
    server_of: Callable[[str], object] = origin_of

    def masked(self, value: str) -> str:
        return addresses.masked(value, self.hide)

    def rewritten(self, row: models.Model, rewrite: Rewrite) -> str:
        return rewrite(getattr(row, self.name), "url")

    def restored(self, row: models.Model, stored: models.Model) -> Restored:
        url = getattr(row, self.name)
        if addresses.has_mask(url) and self.has_moved(row, stored):
            return Restored(url, [self.if_moved])
        return self.restored_url(url, getattr(stored, self.name))

    def restored_url(self, url: str, stored_url: str) -> Restored:
        if not addresses.has_mask(url):
            return Restored(url)
        if stored_url and self.server_of(url) != self.server_of(stored_url):
            return Restored(url, [self.if_moved])
        complete = addresses.unmasked(url, stored_url)
        if addresses.has_mask(complete):
            return Restored(url, [self.if_missing])
        return Restored(complete)


@dataclass(frozen=True, kw_only=True)
class SecretUrlMapping(SecretField):
    """A mapping whose values are URLs, each treated as a SecretUrl.

    A value may also be only a path. That names no server, so its secrets go to `sent_to`.
    """

    # The attribute of the stored row in which the URLs are looked up, if not the field itself.
    stored_in: str = ""

    def masked(self, value: dict[str, str]) -> dict[str, str]:
        return {name: addresses.masked(url, self.hide) for name, url in value.items()}

    def rewritten(self, row: models.Model, rewrite: Rewrite) -> Any:
        return {name: rewrite(url, "url") for name, url in getattr(row, self.name).items()}

    def restored(self, row: models.Model, stored: models.Model) -> Restored:
        return self.restored_urls(getattr(row, self.name), row, stored)

    def restored_urls(
        self, urls: dict[str, str], row: models.Model, stored: models.Model
    ) -> Restored:
        stored_urls = getattr(stored, self.stored_in or self.name)
        has_moved = bool(urls) and self.has_moved(row, stored)
        one_url = SecretUrl(self.name)
        values = {}
        faults = []
        for name, url in urls.items():
            if has_moved and url.startswith("/") and addresses.has_mask(url):
                result = Restored(url, [self.if_moved])
            else:
                result = one_url.restored_url(url, stored_urls.get(name, ""))
            values[name] = result.value
            faults += [f"{name}: {message}" for message in result.faults]
        return Restored(values, faults)


class SecretsMixin(models.Model):
    """Masks and restores the secrets that a model declares."""

    # Faults are reported in this order.
    secret_fields: ClassVar[Sequence[SecretField]] = ()

    class Meta:
        abstract = True

    def mask_secrets(self) -> None:
        """Put a mask in each secret's place. clean() restores the masks that are still there."""
        for field in self.secret_fields:
            setattr(self, field.name, field.masked_in(self))

    def restore_secrets(self, stored: Self | None) -> list[tuple[str, str]]:
        """Replace each mask with the secret of the stored row, which is None for a new row.

        Returns a field's name and a message for each mask that is refused. Such a mask stays.
        """
        stored = stored or type(self)()
        # Nothing is assigned until all are decided, so that each sees the row as it was edited.
        results = {field.name: field.restored(self, stored) for field in self.secret_fields}
        faults = []
        for name, result in results.items():
            setattr(self, name, result.value)
            faults += [(name, message) for message in result.faults]
        return faults
