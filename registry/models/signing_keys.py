"""The keys that sign identity tokens. All replicas share them."""

import math
import secrets
from datetime import timedelta
from typing import Self

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.db import models, transaction
from django.db.models import Q
from django.utils import timezone

from registry.access.identity import IssuerKey
from registry.models.fields import EncryptedTextField
from registry.models.portal import PortalState

DEFAULT_OVERLAP_SECONDS = 3600
MAX_ROTATION_SECONDS = 30 * 86_400


class SigningKey(models.Model):
    key_id = models.CharField("key ID", max_length=32, unique=True, editable=False)
    private_pem = EncryptedTextField(editable=False)
    signs_from = models.DateTimeField(editable=False)
    # When its public half leaves the JWKS. Null until a newer key replaces it.
    expires_at = models.DateTimeField("published until", null=True, editable=False)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.key_id

    @classmethod
    @transaction.atomic
    def make_first(cls) -> None:
        PortalState.lock()
        if not cls.objects.exists():
            cls().replace_others()

    @classmethod
    def unexpired(cls) -> models.QuerySet[Self]:
        return cls.objects.exclude(expires_at__lte=timezone.now())

    @transaction.atomic
    def replace_others(self, *, delay_seconds: float = 0, overlap_seconds: float = 0) -> None:
        """Store it as a new key. It signs after the delay, and the overlap starts then."""
        PortalState.lock()
        now = timezone.now()
        self.key_id = secrets.token_hex(8)
        self.private_pem = _new_private_pem()
        self.signs_from = now + timedelta(seconds=delay_seconds)
        end = self.signs_from + timedelta(seconds=overlap_seconds)
        # A key that has not begun to sign never will, so the one that signs now must last.
        SigningKey.objects.filter(Q(expires_at__lte=now) | Q(signs_from__gt=now)).delete()
        signing_id = SigningKey.objects.values_list("pk", flat=True).first()
        SigningKey.objects.filter(Q(pk=signing_id) | Q(expires_at__gt=end)).update(expires_at=end)
        self.save()
        PortalState.note_change()

    @property
    def summary(self) -> str:
        return f"It signs from {self.signs_from:%Y-%m-%d %H:%M:%S} UTC."

    def for_issuer(self) -> IssuerKey:
        private = serialization.load_pem_private_key(self.private_pem.encode(), password=None)
        assert isinstance(private, ec.EllipticCurvePrivateKey)
        expires_at = self.expires_at.timestamp() if self.expires_at else math.inf
        return IssuerKey(self.key_id, private, self.signs_from.timestamp(), expires_at)


def _new_private_pem() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()
