"""Everything that leaves the portal: HTTP requests and child processes, each behind a policy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from registry.outbound.http import Authorizer, Http
from registry.outbound.stdio_policy import StdioPolicy

if TYPE_CHECKING:
    from registry.sources.spec import BundleSpec


@dataclass(frozen=True)
class Outbound:
    http: Http
    stdio: StdioPolicy
    # Only a portal has stored credentials.
    authorizer_for: "Callable[[BundleSpec, int | None], Authorizer] | None" = None

    def on_behalf(self, spec: "BundleSpec", user_id: int | None) -> "Outbound":
        """Its requests carry the bundle's token, or that user's. None stands for a sync."""
        if spec.auth is None or self.authorizer_for is None:
            return self
        return replace(self, http=self.http.authorized_by(self.authorizer_for(spec, user_id)))
