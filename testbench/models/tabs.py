"""The Test Bench's connections to servers: a user's tabs, and those that a team has saved."""

import copy
import re
import shlex
from pathlib import PurePath
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models

from registry.lib import addresses, jsontext
from registry.lib.addresses import MASK
from registry.lib.references import REFERENCE
from registry.models import Bundle
from registry.models.bundle_rules import bundle_faults
from registry.models.credentials import AUTH_FIELDS, AuthSettings
from registry.models.fields import EncryptedJsonField, EncryptedTextField, JsonTextField
from registry.models.validation import raise_faults
from registry.secrets.masks import Exactly, SecretMapping, SecretsMixin, SecretUrl, SecretValue
from testbench.models.ownership import TeamOwned, one_name_in_a_team
from testbench.refusals import Refused
from testbench.variables import Variables

SERVER_PREFIX = "connection:"

_SCHEME_AND_HOST = re.compile(r"([^/?#]*//)?(?:[^/?#]*@)?([^/?#]*)")
_ONLY_A_VARIABLE = re.compile(rf"(?:(?:Bearer|Basic|Token) )?{REFERENCE.pattern}", re.IGNORECASE)

_TYPE_URL_AGAIN = "Type the URL's password and query values again."
_TYPE_VALUE_AGAIN = "Type the value of {name} again: a stored secret is never sent to a new server."


def _scheme_and_host(url: str) -> tuple[str, ...]:
    """Find them with a pattern, since a URL parser would refuse a variable in either."""
    found = _SCHEME_AND_HOST.match(url)
    return found.groups("") if found else ("", "")


def _mask_unless_variable(value: str) -> str:
    """A reference to a variable gives nothing away, so it stays readable."""
    if not value or _ONLY_A_VARIABLE.fullmatch(value):
        return value
    return MASK


class ConnectionSettings(TeamOwned, AuthSettings, SecretsMixin):
    """How to reach a server, as it was typed: the variables are not yet filled in."""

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
    sandbox = JsonTextField(null=True, blank=True)

    secret_fields = (
        SecretUrl(
            "url",
            server_of=_scheme_and_host,
            if_moved=_TYPE_URL_AGAIN,
            if_missing=_TYPE_URL_AGAIN,
            hide=_mask_unless_variable,
        ),
        SecretValue(
            "oauth_client_secret",
            sent_to=[Exactly("_server"), Exactly("oauth_issuer"), Exactly("oauth_urls")],
            if_moved="Type the client secret again: a stored secret is never sent to a new server.",
            if_missing=None,
            hide=_mask_unless_variable,
        ),
        SecretMapping(
            "headers",
            sent_to=[Exactly("_server")],
            if_moved=_TYPE_VALUE_AGAIN,
            if_missing=_TYPE_VALUE_AGAIN,
            hide=_mask_unless_variable,
        ),
        SecretMapping(
            "env",
            sent_to=[Exactly("command")],
            if_moved=_TYPE_VALUE_AGAIN,
            if_missing=_TYPE_VALUE_AGAIN,
            hide=_mask_unless_variable,
        ),
    )

    class Meta:
        abstract = True

    def __str__(self) -> str:
        if self.is_stdio:
            server = PurePath(self.command.partition(" ")[0]).name
        else:
            _, server = self._server
        return self.name or server or "New connection"

    def clean(self) -> None:
        stored = type(self)._default_manager.filter(pk=self.pk).first()
        try:
            faults = [message for _, message in self.restore_secrets(stored)]
        except ValueError:
            faults = ["The URL's host or port is not valid."]
        if faults:
            raise ValidationError(faults)

    @property
    def is_stdio(self) -> bool:
        return self.transport == self.Transport.STDIO

    @property
    def copied(self) -> dict[str, Any]:
        """The settings that pass between a tab and a saved connection."""
        names = ("transport", "era", "url", "headers", "command", "env", "sandbox", "team")
        return {name: getattr(self, name) for name in (*names, *AUTH_FIELDS)}

    @property
    def masked(self) -> dict[str, Any]:
        """The same settings, with a mask in place of each secret."""
        connection = copy.copy(self)
        connection.mask_secrets()
        return connection.copied

    @property
    def readable_parts(self) -> dict[str, str]:
        """By name, the settings that a bundle would show to whoever may open it."""
        if self.is_stdio:
            return {"command": self.command}
        return {
            "host and path": addresses.masked(self.url),
            "OAuth issuer": self.oauth_issuer,
            "OAuth client ID": self.oauth_client_id,
            "OAuth scopes": self.oauth_scopes,
            "OAuth options": jsontext.to_text(self.oauth_options),
        }

    def as_bundle(self, bundle_id: str, variables: Variables) -> Bundle:
        """Make an unsaved bundle with the variables filled in, and check it like any other."""
        bundle = Bundle(bundle_id=bundle_id, kind="mcp", transport=self.transport, era=self.era)
        if self.is_stdio:
            bundle.command = variables.in_json(self._arguments())
            bundle.env = variables.in_json(self.env)
            bundle.sandbox = variables.in_json(self.sandbox)
        else:
            bundle.url = variables.in_text(self.url)
            bundle.headers = variables.in_json(self.headers)
            if self.uses_oauth:
                for name in AUTH_FIELDS:
                    setattr(bundle, name, variables.in_json(getattr(self, name)))
            if not bundle.url:
                raise ValidationError({"url": "Type the server's URL."})
        # Even for an admin, since a tester may have saved these settings.
        if bundle.take_file_references(None):
            raise ValidationError("A connection cannot use ${file:…}. Only a bundle can.")
        raise_faults(bundle_faults(bundle, None))
        return bundle

    @property
    def _server(self) -> tuple[str, ...]:
        return _scheme_and_host(self.url)

    def _arguments(self) -> list[str]:
        # The spaces within {{ name }} must not split it into several arguments.
        command = REFERENCE.sub(lambda found: found[0].replace(" ", ""), self.command)
        try:
            return shlex.split(command)
        except ValueError:
            raise Refused(
                "The command cannot be split: a quotation mark or a backslash is left open."
            ) from None


class Tab(ConnectionSettings):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")

    class Meta:
        ordering = ["pk"]

    @property
    def server_id(self) -> str:
        """The ID under which its calls are recorded. No bundle's ID has a colon."""
        return f"{SERVER_PREFIX}{self.pk}"

    def save_settings(self) -> None:
        """Store the settings alone: another request may just have named or closed the tab."""
        Tab.objects.filter(pk=self.pk).update(**self.copied)


class SavedConnection(ConnectionSettings):
    class Meta:
        ordering = ["name"]
        constraints = one_name_in_a_team("saved connection")
