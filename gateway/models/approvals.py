"""Requests for a person's approval of a call, and who may see and decide them."""

import uuid
from typing import Any, Self

from django.db import models, transaction
from django.db.models import Q
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.utils import timezone

from gateway.models.calls import own_calls
from registry.access.decisions import Access, Decision
from registry.events.audit_trail import Author
from registry.lib.jsontext import JsonObject, storable
from registry.models import AppKey, Policy
from registry.models.fields import EncryptedJsonField, JsonTextField

MAX_REASON_CHARACTERS = 1000


class Status(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    USED = "used"
    EXPIRED = "expired"


# These become "expired" with time alone.
_OPEN = (Status.PENDING, Status.APPROVED)


class Approvers(models.TextChoices):
    ADMINS = "admins"
    TEAM = "team"
    CALLER = "caller"


class NotPending(Exception):
    pass


class ApprovalQuerySet(models.QuerySet["Approval"]):
    def with_status(self, status: str) -> Self:
        now = timezone.now()
        if status in _OPEN:
            return self.filter(state=status, expires_at__gt=now)
        if status == Status.EXPIRED:
            return self.filter(Q(state=status) | Q(state__in=_OPEN, expires_at__lte=now))
        return self.filter(state=status)

    def open_to(self, access: Access) -> Self:
        """The caller's own requests, and those of which it is an approver. An admin gets all."""
        if access.caller.is_admin:
            return self.all()
        return self.filter(
            own_calls(access) | Q(approver_team_id__in=access.team_ids("maintainer"))
        )

    def addressed_to(self, access: Access) -> Self:
        """The requests that are a user's to decide, unless they made the team key that asks."""
        caller = access.caller
        if caller.is_admin:
            of_others = ~Q(approvers=Approvers.CALLER)
        else:
            of_others = Q(approver_team_id__in=access.team_ids("maintainer"))
        own = Q(user_id=caller.user_id)
        return self.filter((own & Q(approvers=Approvers.CALLER)) | (~own & of_others))


class Approval(models.Model):
    """Lets one caller run one tool with the same arguments, once. It outlives what it names."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    # Read `status` instead, which also takes the expiry into account.
    state = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    # A digest of the caller, the tool, the arguments and the policy.
    digest = models.CharField(max_length=64, db_index=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    expires_at = models.DateTimeField()

    caller_id = models.CharField(max_length=64)
    caller_name = models.CharField(max_length=200)
    user_id = models.BigIntegerField(null=True)
    user_name = models.TextField(blank=True)
    # Set only for a team's key.
    team_name = models.TextField(blank=True)
    # The user, the team or the key whose pending requests are limited together.
    requester = models.CharField(max_length=64)
    # For a team's key, who had made and last rotated it when it asked.
    key_author_ids = JsonTextField(default=list)

    bundle_id = models.CharField(max_length=64)
    name = models.TextField()
    # As they will be sent. Null once they are erased.
    arguments = EncryptedJsonField(null=True)
    pinned_names = JsonTextField(default=list)
    # False if the bundle records no bodies. The arguments are then erased when it expires.
    keeps_arguments = models.BooleanField()

    policy_id = models.BigIntegerField()
    policy_name = models.CharField(max_length=64)
    policy_digest = models.CharField(max_length=64)
    approvers = models.CharField(max_length=10, choices=Approvers)
    approver_team_id = models.BigIntegerField(null=True)

    decided_at = models.DateTimeField(null=True, db_index=True)
    decided_by = models.TextField(blank=True)
    reason = models.TextField(blank=True)

    objects = ApprovalQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]
        constraints = [
            models.UniqueConstraint(
                fields=["digest"], condition=Q(state="pending"), name="one_pending_request_a_call"
            )
        ]
        indexes = [
            models.Index(fields=["state", "expires_at"], name="approvals_by_state"),
            models.Index(fields=["requester", "expires_at"], name="approvals_of_a_requester"),
        ]

    def __str__(self) -> str:
        return f"of {self.bundle_id}/{self.name} for {self.caller_name}"

    @property
    def status(self) -> str:
        is_over = self.state in _OPEN and self.expires_at <= timezone.now()
        return Status.EXPIRED if is_over else self.state

    @property
    def path(self) -> str:
        return f"/approvals/{self.pk}"

    @property
    def summary(self) -> str:
        reason = f" Reason: {self.reason}" if self.reason else ""
        return f"Request {self.pk}, under the policy {self.policy_name}.{reason}"

    def arguments_for(self, access: Access) -> JsonObject | None:
        """The arguments, without the pinned ones for whoever asked."""
        arguments: JsonObject | None = self.arguments
        if arguments is None or access.caller.is_admin or not self._is_asked_by(access):
            return arguments
        return {name: value for name, value in arguments.items() if name not in self.pinned_names}

    def may_be_decided_by(self, access: Access) -> Decision:
        caller = access.caller
        if self.approvers == Approvers.CALLER:
            if caller.is_user and caller.user_id == self.user_id:
                return Decision(True, "The caller is the person behind the call.")
            return Decision(
                False, f"Only {self.user_name} decides this, in the browser or in their client."
            )
        if self._is_asked_by(access):
            return Decision(False, "Nobody decides their own request.")
        if {caller.id, f"user:{caller.user_id}"} & self._key_authors():
            return Decision(
                False, "Whoever made or last rotated a team's key does not decide its requests."
            )
        return access.has_role(self.approver_team_id, "maintainer")

    def decide(self, status: Status, reason: str, author: Author) -> None:
        """Approve or deny it, and write that to the audit trail. Raises NotPending."""
        decision = {
            "state": status,
            "decided_at": timezone.now(),
            "decided_by": author.name,
            "reason": storable(reason.strip())[:MAX_REASON_CHARACTERS],
        }
        with transaction.atomic():
            pending = Approval.objects.filter(pk=self.pk).with_status(Status.PENDING)
            is_first = pending.update(**decision)
            self.refresh_from_db(fields=[*decision, "expires_at"])
            if not is_first:
                raise NotPending(f"The request is no longer pending: it is {self.status}.")
            author.reviewed(self, status.label)

    def _is_asked_by(self, access: Access) -> bool:
        caller = access.caller
        is_same_person = self.user_id is not None and caller.user_id == self.user_id
        return caller.id == self.caller_id or is_same_person

    def _key_authors(self) -> set[str]:
        """Whoever rotates the key after it has asked could use the approval too."""
        return {*self.key_author_ids, *AppKey.authors_of_team_key(self.caller_id)}


@receiver([post_save, post_delete], sender=Policy)
def _expire_with_policy(instance: Policy, signal: Any, **kwargs: Any) -> None:
    """What was asked or granted under a policy does not outlast a change of it."""
    now = timezone.now()
    approvals = Approval.objects.filter(
        state__in=(*_OPEN, Status.DENIED), expires_at__gt=now, policy_id=instance.pk
    )
    if signal is post_save and instance.enabled:
        approvals = approvals.exclude(policy_digest=instance.digest)
    approvals.update(expires_at=now)
