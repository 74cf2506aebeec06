"""Everything that leaves the portal: HTTP requests and child processes, each behind a policy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from registry.outbound.http import Authorizer, Http
from registry.outbound.stdio_policy import StdioPolicy


class _Bundle(Protocol):
    """The part of a BundleSpec that matters here. Importing the class would make a circle."""

    @property
    def auth(self) -> object | None: ...


@dataclass(frozen=True)
class Outbound:
    """The HTTP client and the policy for commands with which a source reaches its upstream."""

    http: Http
    stdio: StdioPolicy
    # Takes a BundleSpec and a user's ID. None in an edge, which has no stored credentials.
    authorizer_for: Callable[[Any, int | None], Authorizer] | None = None
    # In a copy that `on_behalf()` has made, the account whose credentials it sends.
    authorizer: Authorizer | None = None

    def on_behalf(self, spec: _Bundle, user_id: int | None) -> "Outbound":
        """Make a copy whose requests carry the bundle's token, or that user's.

        A sync has no user, and passes None.
        """
        if spec.auth is None or self.authorizer_for is None:
            return self
        authorizer = self.authorizer_for(spec, user_id)
        return replace(self, http=self.http.authorized_by(authorizer), authorizer=authorizer)
