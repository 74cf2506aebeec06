"""The tokens that tell an upstream who is calling."""

import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

import jwt
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

from registry.access.callers import Caller
from registry.lib.jsontext import JsonObject

LIFE_SECONDS = 300
# A token starts this much in the past, for an upstream whose clock is behind.
CLOCK_SKEW_SECONDS = 10
# A token is used until only this is left of it.
RENEW_SECONDS = 60


@dataclass(frozen=True)
class IssuerKey:
    key_id: str
    private: EllipticCurvePrivateKey = field(repr=False)
    signs_from: float
    expires_at: float

    @property
    def as_jwk(self) -> JsonObject:
        jwk = jwt.algorithms.ECAlgorithm.to_jwk(self.private.public_key(), as_dict=True)
        return jwk | {"kid": self.key_id, "use": "sig", "alg": "ES256"}


class Issuer:
    def __init__(self, url: str = "", keys: Sequence[IssuerKey] = ()) -> None:
        """The newest key comes first."""
        self._url = url
        self._keys = keys
        # Each token with the time at which to renew it, the oldest first.
        self._tokens: OrderedDict[tuple[object, ...], tuple[str, float]] = OrderedDict()
        self._signing = threading.Lock()

    def public_keys(self) -> list[JsonObject]:
        now = time.time()
        return [key.as_jwk for key in self._keys if now < key.expires_at]

    def token(self, caller: Caller, audience: str) -> str:
        """Sign a token for the caller, or reuse a recent one. An anonymous caller gets ""."""
        now = time.time()
        if caller.is_anonymous or not self._keys:
            return ""
        # A replica whose clock is behind may think that even the oldest key has not begun.
        key = next((key for key in self._keys if key.signs_from <= now), self._keys[-1])
        subject = caller.id if caller.user_id is None else f"user:{caller.user_id}"
        name = caller.user_name or caller.name
        cache_key = (key.key_id, audience, subject, name, caller.email, caller.team_names)
        token, renew_at = self._tokens.get(cache_key, ("", 0))
        if now < renew_at:
            return token
        issued_at = int(now) - CLOCK_SKEW_SECONDS
        claims = {
            "iss": self._url,
            "aud": audience,
            "sub": subject,
            "name": name,
            "email": caller.email,
            "teams": list(caller.team_names),
            "iat": issued_at,
            "exp": issued_at + LIFE_SECONDS,
        }
        token = jwt.encode(claims, key.private, "ES256", {"kid": key.key_id})
        with self._signing:
            while self._tokens and next(iter(self._tokens.values()))[1] <= now:
                self._tokens.popitem(last=False)
            self._tokens[cache_key] = token, issued_at + LIFE_SECONDS - RENEW_SECONDS
        return token
