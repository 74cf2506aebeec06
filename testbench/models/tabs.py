import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models

from registry.lib import addresses
from registry.lib.addresses import MASK
from registry.models import Bundle, bundle_rules
from registry.models.credentials import AUTH_FIELDS, AuthSettings
from registry.models.fields import EncryptedJsonField, EncryptedTextField
from testbench.models.ownership import TeamOwned, one_name_in_a_team
from testbench.refusals import Refused
from testbench.variables import REFERENCE, Variables

SERVER_PREFIX = "connection:"

# The scheme and the host, even if either is a variable.
_DESTINATION = re.compile(r"([^/?#]*//)?(?:[^/?#]*@)?([^/?#]*)")
_SCHEME_AND_VARIABLE = re.compile(
    rf"(?:(?:Bearer|Basic|Token) )?{REFERENCE.pattern}", re.IGNORECASE
)


def _hidden(value: str) -> str:
    """A reference to a variable gives nothing away."""
    return value if not value or _SCHEME_AND_VARIABLE.fullmatch(value) else MASK


class ConnectionSettings(TeamOwned, AuthSettings):
    """As they were typed, with their variables."""

    class Transport(models.TextChoices):
        STREAMABLE_HTTP = "streamable-http", "Streamable HTTP"
        SSE = "sse", "SSE"
        STDIO = "stdio", "stdio"

    class Era(models.TextChoices):
        AUTO = "auto", "The newest that it has"
        LEGACY = "legacy", "Legacy (up to 2025-11-25)"
        MODERN = "modern", "Modern (2026-07-28)"

    name = models.CharField(max_length=100, blank=True)
    transport = models.CharField(
        max_length=20, choices=Transport, default=Transport.STREAMABLE_HTTP
    )
    era = models.CharField(max_length=20, choices=Era, default=Era.AUTO)
    url = EncryptedTextField(blank=True, default="")
    headers = EncryptedJsonField(default=dict, blank=True)
    command = EncryptedTextField(blank=True, default="")
    env = EncryptedJsonField(default=dict, blank=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        if self.is_stdio:
            return self.name or PurePath(self.command.partition(" ")[0]).name or "New connection"
        return self.name or self._destination[1] or "New connection"

    def clean(self) -> None:
        """Puts the stored secrets back behind their masks, unless they would go somewhere new."""
        stored = type(self)._default_manager.filter(pk=self.pk).first() or Tab()
        try:
            faults = list(self._unmask(stored))
        except ValueError:
            faults = ["The URL's host or port is not valid."]
        if faults:
            raise ValidationError(faults)

    @property
    def is_stdio(self) -> bool:
        return self.transport == self.Transport.STDIO

    @property
    def copied(self) -> dict[str, Any]:
        names = ("transport", "era", "url", "headers", "command", "env", "team", *AUTH_FIELDS)
        return {name: getattr(self, name) for name in names}

    @property
    def masked(self) -> dict[str, Any]:
        return self.copied | {
            "url": addresses.masked(self.url, _hidden),
            "oauth_client_secret": _hidden(self.oauth_client_secret),
            "headers": {name: _hidden(value) for name, value in self.headers.items()},
            "env": {name: _hidden(value) for name, value in self.env.items()},
        }

    def as_bundle(self, bundle_id: str, variables: Variables) -> Bundle:
        """Not saved, but held to the rules of every bundle."""
        bundle = Bundle(bundle_id=bundle_id, kind="mcp", transport=self.transport, era=self.era)
        if self.is_stdio:
            bundle.command = variables.in_json(self._arguments())
            bundle.env = variables.in_json(self.env)
        else:
            bundle.url = variables.in_text(self.url)
            bundle.headers = variables.in_json(self.headers)
            for name in AUTH_FIELDS if self.uses_oauth else ():
                setattr(bundle, name, variables.in_text(getattr(self, name)))
        if not self.is_stdio and not bundle.url:
            raise ValidationError({"url": "Type the server's URL."})
        if errors := bundle_rules.check(bundle, None):
            raise ValidationError(errors)
        return bundle

    @property
    def _destination(self) -> tuple[str, ...]:
        found = _DESTINATION.match(self.url)
        return found.groups("") if found else ("", "")

    def _arguments(self) -> list[str]:
        # The spaces within {{ name }} must not part it.
        joined = REFERENCE.sub(lambda found: found[0].replace(" ", ""), self.command)
        with suppress(ValueError):
            return shlex.split(joined)
        raise Refused("The command cannot be split: a quotation mark or a backslash is left open.")

    def _unmask(self, stored: "ConnectionSettings") -> Iterator[str]:
        has_moved = self._destination != stored._destination
        if not has_moved:
            self.url = addresses.unmasked(self.url, stored.url)
        if addresses.has_mask(self.url):
            yield "Type the URL's password and query values again."
        if self.oauth_client_secret == MASK:
            self.oauth_client_secret = stored.oauth_client_secret
            if has_moved or self.oauth_issuer != stored.oauth_issuer:
                yield "Type the client secret again: a stored secret goes nowhere new."
        for values, known, is_new in (
            (self.headers, stored.headers, has_moved),
            (self.env, stored.env, self.command != stored.command),
        ):
            for name in [name for name, value in values.items() if value == MASK]:
                values[name] = known.get(name, MASK)
                if is_new or name not in known:
                    yield f"Type the value of {name} again: a stored secret goes nowhere new."


class Tab(ConnectionSettings):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")

    class Meta:
        ordering = ["pk"]

    @property
    def server_id(self) -> str:
        """What its calls are recorded under. No bundle's ID has a colon."""
        return f"{SERVER_PREFIX}{self.pk}"


class SavedConnection(ConnectionSettings):
    class Meta:
        ordering = ["name"]
        constraints = one_name_in_a_team("saved connection")
