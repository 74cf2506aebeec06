"""Which of a bundle's fields are secret, and where each may be sent."""

from typing import Any

from django.db import models

from registry.lib import addresses
from registry.protocol import as_object
from registry.secrets.masks import (
    Destination,
    Exactly,
    Origins,
    Restored,
    Rewrite,
    SecretMapping,
    SecretUrl,
    SecretUrlMapping,
    SecretValue,
    Shape,
)

_SEND_AGAIN = "Send this secret again, or clear it: the bundle now points somewhere new."
# In another folder, the same command may run other code.
_UPSTREAM: list[Destination] = [Exactly("command"), Exactly("cwd"), Origins("urls")]


class _CustomToolEndpoints(SecretUrlMapping):
    """A custom bundle's tools. Each has its URL in `endpoint`, unless it is a script."""

    def masked(self, value: Any) -> Any:
        return [
            tool | {"endpoint": addresses.masked(tool["endpoint"], self.hide)}
            if "endpoint" in tool
            else tool
            for tool in value
        ]

    def rewritten(self, row: models.Model, rewrite: Rewrite) -> Any:
        # The tools may not have been checked yet.
        return [
            tool | {"endpoint": rewrite(tool["endpoint"], "url")}
            if isinstance(as_object(tool).get("endpoint"), str)
            else tool
            for tool in getattr(row, self.name)
        ]

    def restored(self, row: models.Model, stored: models.Model) -> Restored:
        tools = getattr(row, self.name)
        edited = {tool["name"]: tool["endpoint"] for tool in tools if "endpoint" in tool}
        endpoints, faults = self.restored_urls(edited, row, stored)
        restored = [
            tool | {"endpoint": endpoints[tool["name"]]} if "endpoint" in tool else tool
            for tool in tools
        ]
        return Restored(restored, faults)


def _secret_mapping(name: str, shape: Shape) -> SecretMapping:
    return SecretMapping(
        name,
        sent_to=_UPSTREAM,
        if_moved="{name}: " + _SEND_AGAIN,
        if_missing="{name}: No value is stored behind this mask. Send its value.",
        plain_names_in="plain_values",
        shape=shape,
    )


BUNDLE_SECRETS = (
    SecretValue(
        "api_key",
        sent_to=_UPSTREAM,
        if_moved=_SEND_AGAIN,
        if_missing="No key is stored behind this mask. Send the key itself.",
    ),
    SecretValue(
        "oauth_client_secret",
        sent_to=[*_UPSTREAM, Exactly("oauth_issuer"), Exactly("oauth_urls")],
        if_moved=_SEND_AGAIN,
        if_missing=_SEND_AGAIN,
    ),
    _secret_mapping("headers", "line"),
    _secret_mapping("env", "lines"),
    SecretUrl("url"),
    SecretUrl("base_url"),
    # Each of these two also finds the other's URLs, since an edit may change the bundle's kind.
    SecretUrlMapping(
        "endpoints", sent_to=_UPSTREAM, if_moved=_SEND_AGAIN, stored_in="tool_endpoints"
    ),
    _CustomToolEndpoints(
        "custom_tools", sent_to=_UPSTREAM, if_moved=_SEND_AGAIN, stored_in="tool_endpoints"
    ),
)
