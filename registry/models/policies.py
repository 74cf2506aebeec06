"""Policies: rules on calls, which hide tools, pin arguments, or refuse, mask, hold or count."""

from copy import copy
from functools import partial
from typing import Any, cast

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models.signals import pre_save
from django.dispatch import receiver
from django.utils.crypto import salted_hmac
from django.utils.text import Truncator

from registry.lib import limits
from registry.lib.addresses import MASK
from registry.lib.jsontext import canonical, storable, to_text
from registry.masking.mask import Mask
from registry.models.fields import EncryptedJsonField, EncryptedTextField, JsonTextField
from registry.models.file_managed import FileManaged
from registry.models.policy_rules import DEFAULTS, FIELDS_OF, TEAM_APPROVERS, policy_faults
from registry.models.portal import Configuration, validate_id
from registry.models.secret_files import FileSecretsMixin, read_secret_url
from registry.models.teams import Team, TeamOwnedQuerySet
from registry.models.validation import raise_faults
from registry.policies.conditions import Condition
from registry.policies.published import ACTIONS, LISTING_ACTIONS, Action, Match, PublishedPolicy
from registry.secrets.masks import SecretValue

MAX_HOOK_SECONDS = 60
MAX_APPROVAL_MINUTES = 30 * 24 * 60


def _between(lowest: float, highest: float) -> list[Any]:
    return [MinValueValidator(lowest), MaxValueValidator(highest)]


class Policy(Configuration, FileSecretsMixin, FileManaged):
    class Mode(models.TextChoices):
        ENFORCE = "enforce", "Enforce"
        OBSERVE = "observe", "Observe: only record what it would have done"

    class Period(models.TextChoices):
        MINUTE = "minute"
        HOUR = "hour"
        DAY = "day"
        MONTH = "month"

    class CountedBy(models.TextChoices):
        USER = "user", "Each user"
        TEAM = "team", "Each team"
        ALL = "all", "All callers together"

    name = models.CharField(
        max_length=64, unique=True, validators=[validate_id], help_text="It never changes."
    )
    enabled = models.BooleanField(default=True)
    mode = models.CharField(max_length=10, choices=Mode, default=Mode.ENFORCE)
    # It is deleted with its team, since without one it would bind everyone.
    team = models.ForeignKey(Team, models.CASCADE, null=True, blank=True, related_name="policies")
    match = JsonTextField(default=dict, blank=True)
    when = models.TextField(blank=True, default="")
    action = models.CharField(max_length=10, choices=[(action, action) for action in ACTIONS])

    # Each of these belongs to one action, and is empty or null for any other.
    arguments = EncryptedJsonField(default=dict, blank=True)
    message = models.CharField(max_length=1000, blank=True, default="")
    url = EncryptedTextField("URL", blank=True, default="")
    timeout_seconds = models.FloatField(
        null=True, blank=True, validators=_between(0.1, MAX_HOOK_SECONDS)
    )
    approvers = models.CharField(max_length=80, blank=True, default="")
    wait_seconds = models.FloatField(
        null=True, blank=True, validators=_between(0, limits.MAX_CALL_SECONDS)
    )
    expires_in_minutes = models.FloatField(
        null=True, blank=True, validators=_between(0.01, MAX_APPROVAL_MINUTES)
    )
    calls = models.PositiveIntegerField(null=True, blank=True, validators=_between(1, 10**9))
    per = models.CharField(max_length=10, choices=Period, blank=True, default="")
    by = models.CharField(max_length=10, choices=CountedBy, blank=True, default="")
    detect = JsonTextField(default=list, blank=True)
    patterns = JsonTextField(default=list, blank=True)
    members = JsonTextField(default=list, blank=True)
    # The API's `in`.
    places = JsonTextField(default=list, blank=True)

    objects = TeamOwnedQuerySet["Policy"].as_manager()

    # The whole URL is a secret, since a hook has no other credential.
    secret_fields = (SecretValue("url", sent_to=[]),)

    # Set for a dry run, which may try another version of a stored policy under the same name.
    is_only_tried = False

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "policies"

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        for name in FIELDS_OF.get(self.action, ()):
            if name in DEFAULTS and getattr(self, name) in (None, "", []):
                setattr(self, name, copy(DEFAULTS[name]))
        stored = self.stored()
        raise_faults(self.take_file_references(stored))
        faults = list(policy_faults(self, stored, is_url_kept=self.url == MASK))
        raise_faults(faults + self.restore_secrets(stored))

    def validate_unique(self, exclude: Any = None) -> None:
        if not self.is_only_tried:
            super().validate_unique(exclude)

    @property
    def state(self) -> str:
        return self.mode if self.enabled else "off"

    @property
    def scope(self) -> str:
        """Which calls it fits, in a few words for a list."""
        parts = [f"{name} {', '.join(globs)}" for name, globs in self.match.items()]
        if self.when:
            parts.append(f"when {self.when}")
        return Truncator("; ".join(parts) or "every call").chars(120)

    @property
    def settings_of_action(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FIELDS_OF[self.action]}

    @property
    def digest(self) -> str:
        """A hash of what the policy does. An approval stops counting once this changes."""
        meaning = [self.pk, self.name, self.mode, self.team_id, self.match, self.when, self.action]
        # Keyed, so that a pinned value cannot be guessed from it.
        text = canonical([meaning, self.settings_of_action])
        return salted_hmac("policy", text, algorithm="sha256").hexdigest()

    @property
    def summary(self) -> str:
        """For the audit trail. It has neither a hook's URL nor a pinned value."""
        settings = self.settings_of_action
        settings.pop("url", None)
        if "arguments" in settings:
            settings["arguments"] = list(self.arguments)
        sentences = [
            f"{'Enabled' if self.enabled else 'Disabled'}, to {self.mode}",
            f"Team: {self.team or 'none'}",
            f"Action: {self.action} {to_text(settings) if settings else ''}".strip(),
            f"Match: {to_text(self.match)}",
            f"When: {self.when or 'always'}",
        ]
        return storable(". ".join(sentences) + ".")

    def as_published(self) -> PublishedPolicy:
        """Compile it. It must have been cleaned, but need not have been stored."""
        is_for_listings = self.action in LISTING_ACTIONS
        settings = self.settings_of_action
        if self.action == "mask":
            settings = {"places": settings.pop("places"), "mask": Mask(**settings)}
        if self.action == "hook":
            settings["read_url"] = partial(read_secret_url, copy(self))
            del settings["url"]
        return PublishedPolicy(
            self.name,
            cast("Action", self.action),
            Match(self.match),
            Condition(self.when, is_for_listings=is_for_listings) if self.when else None,
            is_observed=self.mode == self.Mode.OBSERVE,
            team_id=self.team_id,
            row_id=self.pk or 0,
            digest=self.digest,
            **settings,
        )

    def follow_renamed_team(self, old: str, new: str) -> None:
        teams = self.match.get("teams", [])
        is_approving = self.approvers == TEAM_APPROVERS + old
        if is_approving:
            self.approvers = TEAM_APPROVERS + new
        if old in teams:
            self.match["teams"] = [new if name == old else name for name in teams]
        if is_approving or old in teams:
            self.save()


@receiver(pre_save, sender=Team)
def _follow_renamed_team(instance: Team, **kwargs: Any) -> None:
    """A team must not escape its policies by getting another name."""
    stored = instance.stored()
    if stored and stored.name != instance.name:
        for policy in Policy.objects.all():
            policy.follow_renamed_team(stored.name, instance.name)
