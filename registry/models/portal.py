"""The portal's state and its settings, one row each, and the base of all configuration models."""

from typing import Any, Self

from django.conf import settings
from django.core.validators import (
    MaxLengthValidator,
    MaxValueValidator,
    MinValueValidator,
    RegexValidator,
)
from django.db import models, transaction
from django.db.models import F
from django.db.models.signals import class_prepared, pre_delete
from django.dispatch import receiver

from registry.catalog import names
from registry.lib import limits
from registry.models.change_log import DirectoryChange
from registry.models.fields import EncryptedJsonField

validate_id = RegexValidator(rf"\A{names.ID_PATTERN}\Z", names.ID_RULE)
validate_timeout = [MinValueValidator(0.1), MaxValueValidator(limits.MAX_CALL_SECONDS)]


class PortalState(models.Model):
    """The one row that all of the portal's processes share, and lock before they write."""

    # How often every process was told to reload everything.
    generation = models.BigIntegerField(default=0)
    # The URL at the last start, for commands that run beside the server.
    public_url = models.TextField(blank=True)
    # Encrypted even when empty, so that a start with the wrong secret key is noticed.
    demo = EncryptedJsonField(default=dict, blank=True)

    def __str__(self) -> str:
        return f"Generation {self.generation}"

    @classmethod
    def lock(cls) -> Self:
        """Take the portal's lock, until the transaction ends.

        Take it before that of any other row, or risk a deadlock. It guards bundles, routes and
        teams. Keys, tokens and users need only their own rows' locks.
        """
        state, _ = cls.objects.select_for_update().get_or_create(pk=1)
        return state

    @classmethod
    def address(cls) -> str:
        """The public URL, also in a process that does not know which port a local portal took."""
        return cls.last_public_url() if settings.IS_LOCAL else settings.PUBLIC_URL

    @classmethod
    def last_public_url(cls) -> str:
        """The URL of the server that started last. A worker knows it only from the database."""
        return cls.objects.values_list("public_url", flat=True).first() or settings.PUBLIC_URL

    @classmethod
    @transaction.atomic(savepoint=False)
    def note_change(cls) -> None:
        """Make every process reload its whole directory once this transaction commits."""
        cls.lock()
        cls.objects.update(generation=F("generation") + 1)
        DirectoryChange.objects.note(DirectoryChange.Kind.EVERYTHING)


class Configuration(models.Model):
    """A model that calls depend on. Saving or deleting a row updates every process's directory."""

    # Columns that jobs and calls write. Saving an older copy of the row leaves them alone.
    state_fields: tuple[str, ...] = ()
    needs_portal_lock = True

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding and kwargs.get("update_fields") is None:
            kwargs["update_fields"] = [
                field.name
                for field in self._meta.fields
                if not field.primary_key and field.name not in self.state_fields
            ]
        with transaction.atomic():
            if self.needs_portal_lock:
                PortalState.lock()
            super().save(*args, **kwargs)
            DirectoryChange.objects.note(*self.change_subject)

    @property
    def change_subject(self) -> tuple[str, int]:
        """The kind and the ID of what the directory reads again when this row changes."""
        return DirectoryChange.Kind(type(self).__name__.lower()), self.pk

    @transaction.atomic(savepoint=False)
    def note_change(self) -> None:
        """Make every process read this row again once the transaction commits.

        save() and delete() do this. Call it after a change that goes around them.
        """
        if self.needs_portal_lock:
            PortalState.lock()
        DirectoryChange.objects.note(*self.change_subject)

    def stored(self) -> Self | None:
        """Read the row as it is in the database. Returns None if it is new, or was deleted."""
        if self._state.adding:
            return None
        return type(self)._default_manager.filter(pk=self.pk).first()


def _on_deletion(instance: Configuration, **kwargs: Any) -> None:
    instance.note_change()


@receiver(class_prepared)
def _watch_deletions(sender: type[models.Model], **kwargs: Any) -> None:
    # A signal, since bulk deletes and cascades do not call delete().
    if issubclass(sender, Configuration):
        pre_delete.connect(_on_deletion, sender=sender)


class RepliesMixin(models.Model):
    """How much an agent gets back. A route has these, and the portal's settings are for /mcp."""

    class SearchDetail(models.TextChoices):
        FULL = "full", "Full: whole definitions"
        BRIEF = "brief", "Brief: one line for each tool"

    search_detail = models.CharField(
        max_length=20,
        choices=SearchDetail,
        default=SearchDetail.FULL,
        help_text="How much search_tools tells an agent about each tool that it finds, unless the "
        "agent asks otherwise. In code mode the default is always brief.",
    )
    max_result_characters = models.PositiveIntegerField(
        "longest result (characters)",
        null=True,
        blank=True,
        validators=[MinValueValidator(limits.MIN_RESULT_CHARACTERS), MaxValueValidator(10**8)],
        help_text="If a tool's result is longer, the agent gets its start, and can read the rest "
        "with the tool read_result. Leave it empty to send every result whole.",
    )

    class Meta:
        abstract = True


class CatalogEntry(models.Model):
    """What the catalog page shows of a bundle or a route."""

    description = models.TextField(blank=True, default="", validators=[MaxLengthValidator(2000)])
    discoverable = models.BooleanField(
        default=False,
        help_text="Everyone who is signed in can find it in the catalog, the page on which people "
        "look for tools, and can ask for access. They see its description, and its "
        "tools' names and descriptions.",
    )

    class Meta:
        abstract = True


class PortalSettings(Configuration, RepliesMixin):
    call_timeout_seconds = models.FloatField(
        "call time-out (seconds)",
        default=limits.DEFAULT_CALL_SECONDS,
        validators=validate_timeout,
        help_text="How long a tool's server may take to answer. A bundle can set its own time-out.",
    )
    call_retention_days = models.PositiveIntegerField(
        "keep calls for (days)",
        default=30,
        validators=[MinValueValidator(1), MaxValueValidator(3650)],
        help_text="Older call records, and searches that led to no call, are deleted.",
    )
    audit_retention_days = models.PositiveIntegerField(
        "keep the audit trail for (days)",
        default=730,
        validators=[MinValueValidator(1), MaxValueValidator(36_500)],
    )
    access_contact = models.CharField(
        "whom to ask for access",
        max_length=300,
        blank=True,
        help_text="This is shown to a user who is in no team. If you leave it empty, they see a "
        "list of the admins.",
    )
    learning = models.BooleanField(
        "search learns at /mcp",
        default=True,
        help_text="When an agent searches and then calls a tool successfully, similar searches "
        "rank that tool higher. Each route has its own switch for this.",
    )

    class Meta:
        verbose_name = verbose_name_plural = "portal settings"

    def __str__(self) -> str:
        return "Portal settings"

    @property
    def change_subject(self) -> tuple[str, int]:
        return DirectoryChange.Kind.EVERYTHING, 0

    @classmethod
    def current(cls) -> Self:
        return cls.objects.first() or cls(pk=1)
