"""Secrets at rest, under keys derived from PORTAL_SECRET_KEY and PORTAL_OLD_SECRET_KEYS."""

from base64 import urlsafe_b64encode
from functools import cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings

PREFIX = "fernet:"


class UnreadableSecret(Exception):
    def __init__(self) -> None:
        super().__init__(
            "PORTAL_SECRET_KEY is not the key that the stored secrets were encrypted with. "
            "Put that key back, as the variable or as the file secret-key in the data folder, "
            "or add it to PORTAL_OLD_SECRET_KEYS."
        )


@cache
def _fernet(secret_key: str, purpose: str) -> Fernet:
    derivation = HKDF(SHA256(), length=32, salt=None, info=f"toolwharf {purpose}".encode())
    return Fernet(urlsafe_b64encode(derivation.derive(secret_key.encode())))


def cipher(purpose: str) -> MultiFernet:
    """Make a cipher with keys of its own for one purpose. The old secret keys still decrypt."""
    secret_keys = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    return MultiFernet([_fernet(str(secret_key), purpose) for secret_key in secret_keys])


def encrypt(text: str) -> str:
    if not text:
        return ""
    return PREFIX + cipher("storage").encrypt(text.encode()).decode()


def decrypt(stored: str) -> str:
    if not stored:
        return ""
    try:
        return cipher("storage").decrypt(stored.removeprefix(PREFIX)).decode()
    except InvalidToken:
        raise UnreadableSecret from None
