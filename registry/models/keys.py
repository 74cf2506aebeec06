"""Keys, with which agents and scripts call the gateway and the API."""

import secrets
from datetime import datetime, timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.utils import timezone

from registry.access.callers import SCOPE_FORMS, is_scope
from registry.directory.published import hash_key
from registry.events.audit_trail import Author
from registry.lib.jsontext import storable
from registry.models.change_log import DirectoryChange
from registry.models.fields import JsonTextField
from registry.models.portal import Configuration

DEFAULT_SCOPES = ("route:*",)
MAX_LIFE_DAYS = 36_500
MAX_AUTHOR = 300


def default_scopes() -> list[str]:
    return list(DEFAULT_SCOPES)


def _name_and_id(author: Author | None) -> tuple[str, str]:
    return (author.name[:MAX_AUTHOR], author.id) if author else ("", "")


class AppKey(Configuration):
    """A key with its scopes. Only the secret's hash is stored. Deleting the row revokes it."""

    name = models.CharField(max_length=200, help_text="Who or what holds the key.")
    scopes = JsonTextField(default=default_scopes)
    # Whatever its scopes say, it never exceeds what its team, or its owner, may do.
    team = models.ForeignKey(
        "Team",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="keys",
        help_text="A team's key can never do more than the team may, whatever its scopes say. The "
        "team sees its calls.",
    )
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="+"
    )
    expires_at = models.DateTimeField("expires", null=True, blank=True)
    rate_limit_per_minute = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(10**9)],
        help_text="The most requests that the key may make in a minute. Leave it empty for no "
        "limit.",
    )
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)
    # These are names and not references, since a team's key outlives the users who have seen it.
    created_by = models.CharField("made by", max_length=MAX_AUTHOR, blank=True, editable=False)
    rotated_by = models.CharField(max_length=MAX_AUTHOR, blank=True, editable=False)
    # Their IDs as callers, which stay the same if they are renamed. Whoever acted with a personal
    # key is noted as that key's owner.
    created_by_id = models.CharField(max_length=64, blank=True, editable=False)
    rotated_by_id = models.CharField(max_length=64, blank=True, editable=False)
    last_used_at = models.DateTimeField("last call", null=True, editable=False)
    # The expiry that has been announced to the webhooks.
    announced_expiry = models.DateTimeField(null=True, editable=False)
    # The key's first characters, by which people tell keys apart.
    hint = models.CharField("starts with", max_length=12, editable=False)
    hash = models.CharField(max_length=64, unique=True, editable=False)
    previous_hash = models.CharField(max_length=64, blank=True, editable=False)
    previous_until = models.DateTimeField(null=True, editable=False)

    # An edit that was loaded before a rotation must not bring the old key back.
    _rotated_fields = (
        "hint",
        "hash",
        "previous_hash",
        "previous_until",
        "rotated_by",
        "rotated_by_id",
    )
    state_fields = ("last_used_at", "announced_expiry", *_rotated_fields)
    needs_portal_lock = False

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def lock(cls, key_id: int) -> None:
        """Take one key's lock, until the transaction ends."""
        cls.objects.select_for_update().filter(pk=key_id).values("pk").first()

    @classmethod
    def platform_scopes(cls) -> set[str]:
        """Every scope of the keys that have neither a team nor an owner."""
        keys = cls.objects.filter(team=None, owner=None)
        return {scope for scopes in keys.values_list("scopes", flat=True) for scope in scopes}

    @classmethod
    def authors_of_team_key(cls, caller_id: str) -> list[str]:
        """The IDs of whoever made and last rotated a team's key. Empty for any other caller."""
        kind, _, number = caller_id.partition(":")
        if kind != "key":
            return []
        team_keys = cls.objects.filter(pk=number).exclude(team=None)
        author_ids = team_keys.values_list("created_by_id", "rotated_by_id").first() or ()
        return [author_id for author_id in author_ids if author_id]

    @property
    def change_subject(self) -> tuple[str, int]:
        return DirectoryChange.Kind.KEY, self.pk

    def clean(self) -> None:
        if invalid := [scope for scope in self.scopes if not is_scope(scope)]:
            message = f"{storable(invalid[0])!r} is not a scope. Use {SCOPE_FORMS}."
            raise ValidationError({"scopes": message})

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def summary(self) -> str:
        holder = self.owner or self.team
        of_holder = f" of {holder}" if holder else ""
        return f"Key {self.hint}…{of_holder}, with the scopes {', '.join(self.scopes)}."

    @property
    def provenance(self) -> str:
        """Who has been shown its secret, in words. Empty if that is not known."""
        steps = {"made": self.created_by, "last rotated": self.rotated_by}
        return ", ".join(f"{step} by {name}" for step, name in steps.items() if name)

    def expire_in(self, days: float | None) -> None:
        self.expires_at = None if days is None else timezone.now() + timedelta(days=days)

    def issue(self, by: Author | None = None) -> str:
        """Save a new key. Returns its secret, which cannot be read again."""
        self.created_by, self.created_by_id = _name_and_id(by)
        secret = self._new_secret()
        self.save()
        return secret

    def issue_by(self, author: Author) -> str:
        """Validate and issue the key, and write that to the admin's history."""
        self.full_clean(exclude=self.state_fields)
        with transaction.atomic():
            secret = self.issue(author)
            author.added(self)
        return secret

    def rotate(self, grace_seconds: float = 0, by: Author | None = None) -> str:
        """Give the key a new secret, and return it. The old one works for the grace period."""
        self.rotated_by, self.rotated_by_id = _name_and_id(by)
        self.previous_hash = self.hash
        self.previous_until = timezone.now() + timedelta(seconds=grace_seconds)
        secret = self._new_secret()
        self.save(update_fields=self._rotated_fields)
        return secret

    def hashes(self) -> dict[str, datetime | None]:
        """The hash of each secret that is accepted for this key, and until when."""
        hashes = {self.hash: self.expires_at}
        if self.previous_until:
            expires_at = self.expires_at or self.previous_until
            hashes[self.previous_hash] = min(self.previous_until, expires_at)
        return hashes

    def _new_secret(self) -> str:
        secret = f"twk_{secrets.token_urlsafe(32)}"
        self.hint = secret[:8]
        self.hash = hash_key(secret)
        return secret
