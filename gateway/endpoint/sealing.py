"""Values that a client carries for the gateway, and can neither read, change nor pass on."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from typing import Any

from cryptography.fernet import InvalidToken, MultiFernet

from registry.lib import jsontext


def seal(cipher: MultiFernet, binding: list[object], content: Any) -> str:
    return cipher.encrypt(jsontext.encode([binding, content])).decode()


def unseal(cipher: MultiFernet, binding: list[object], sealed: object) -> Any:
    """Returns None unless it was sealed with the same binding."""
    with suppress(InvalidToken, ValueError):
        # Base64 decoding forgives stray characters, which must not pass for the same value.
        if (
            isinstance(sealed, str)
            and urlsafe_b64encode(urlsafe_b64decode(sealed)).decode() == sealed
        ):
            stated_binding, content = jsontext.parse(cipher.decrypt(sealed))
            if stated_binding == binding:
                return content
    return None
