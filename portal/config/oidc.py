"""The settings for single sign-on through an OIDC provider."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from registry.lib import addresses
from registry.lib.environment import StartError, read_secret


# No repr, since it holds a secret.
@dataclass(frozen=True, repr=False)
class OidcProvider:
    issuer: str
    client_id: str
    client_secret: str
    name: str
    scopes: list[str]
    groups_claim: str
    # If false, a sign-in without the groups claim means that the user is in no group.
    keeps_roles_without_claim: bool

    @property
    def id(self) -> str:
        """The ID under which accounts are stored. It differs for each issuer."""
        return hashlib.sha256(self.issuer.encode()).hexdigest()[:16]


def read_oidc(env: Mapping[str, str]) -> OidcProvider | None:
    """Read the provider's settings. Returns None if there is no provider."""
    # The URL of the issuer's discovery document is taken too.
    issuer = env.get("PORTAL_OIDC_ISSUER", "").strip().partition("/.well-known/")[0].rstrip("/")
    client_id = env.get("PORTAL_OIDC_CLIENT_ID", "").strip()
    if not issuer and not client_id:
        return None
    if not issuer or not client_id:
        raise StartError("Set both PORTAL_OIDC_ISSUER and PORTAL_OIDC_CLIENT_ID, or neither.")
    if problem := addresses.url_problem(issuer):
        raise StartError(f"PORTAL_OIDC_ISSUER: {problem}")
    if not addresses.is_private_channel(issuer):
        raise StartError("PORTAL_OIDC_ISSUER must be an https URL, unless it is on loopback.")
    other_scopes = set(env.get("PORTAL_OIDC_SCOPES", "profile email").split()) - {"openid"}
    missing_groups = env.get("PORTAL_OIDC_MISSING_GROUPS", "").strip().lower() or "keep"
    if missing_groups not in ("keep", "remove"):
        raise StartError(
            f"PORTAL_OIDC_MISSING_GROUPS must be keep or remove, not {missing_groups!r}."
        )
    return OidcProvider(
        issuer=issuer,
        client_id=client_id,
        client_secret=read_secret(env, "PORTAL_OIDC_CLIENT_SECRET"),
        name=env.get("PORTAL_OIDC_NAME", "").strip() or "single sign-on",
        scopes=["openid", *sorted(other_scopes)],
        groups_claim=env.get("PORTAL_OIDC_GROUPS_CLAIM", "").strip() or "groups",
        keeps_roles_without_claim=missing_groups == "keep",
    )
