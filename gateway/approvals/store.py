"""Finding, requesting and spending a call's approvals in the database."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from uuid import UUID

from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from gateway.callpath.governed_calls import GovernedCall
from gateway.models.approvals import Approval, Approvers, Status
from registry.lib import limits
from registry.lib.jsontext import canonical, storable
from registry.models import AppKey, Policy, Team
from registry.models.policy_rules import TEAM_APPROVERS
from registry.models.webhooks import announce
from registry.policies.published import PublishedPolicy
from registry.policies.quotas import holder_of
from registry.secrets.redaction import Redactor

# For one user, or one team's keys, or one other key.
MAX_PENDING = 50
MAX_ARGUMENT_CHARACTERS = limits.MIB

# If a call has several approvals, the one whose state comes first here counts.
_STATES_BY_PRIORITY = (Status.APPROVED, Status.DENIED, Status.PENDING)


class CannotRequest(Exception):
    """The message tells the caller why, and what to do."""

    def __init__(self, policy: PublishedPolicy, advice: str) -> None:
        super().__init__(advice)
        self.policy = policy


def find_or_request(call: GovernedCall, policies: Sequence[PublishedPolicy]) -> list[Approval]:
    """Give the call's approval under each policy. Raises CannotRequest."""
    check = call.check
    call_json = canonical([check.caller.id, check.bundle.id, check.item.name, check.arguments])
    return [_find_or_request(call, policy, call_json) for policy in policies]


def read_again(approvals: Sequence[Approval]) -> list[Approval]:
    stored = Approval.objects.defer("arguments").in_bulk([each.pk for each in approvals])
    return [stored.get(each.pk, each) for each in approvals]


def still_pending(ids: Collection[UUID]) -> set[UUID]:
    pending = Approval.objects.with_status(Status.PENDING).filter(pk__in=ids)
    return set(pending.values_list("pk", flat=True))


@transaction.atomic
def spend(approvals: Sequence[Approval]) -> bool:
    """Mark all of them as used, or none. Of several simultaneous calls, only one gets True."""
    for approval in approvals:
        approved = Approval.objects.filter(pk=approval.pk).with_status(Status.APPROVED)
        if not approved.update(state=Status.USED):
            transaction.set_rollback(True)
            return False
    return True


def give_back(approvals: Sequence[Approval]) -> None:
    """Undo spend(), for a call that has not run."""
    used = Approval.objects.filter(pk__in=[each.pk for each in approvals], state=Status.USED)
    used.update(state=Status.APPROVED)


def _find_or_request(call: GovernedCall, policy: PublishedPolicy, call_json: str) -> Approval:
    # An HMAC, so that the arguments cannot be guessed from the digest.
    digest = salted_hmac("approval", policy.digest + call_json, algorithm="sha256").hexdigest()
    if found := _find(digest):
        return found
    if len(call_json) > MAX_ARGUMENT_CHARACTERS:
        limit = f"{MAX_ARGUMENT_CHARACTERS:,} characters"
        raise CannotRequest(
            policy,
            f"It needs an approval, but its arguments are too long for one: at most {limit}.",
        )
    try:
        return _request(call, policy, digest)
    except IntegrityError:
        # Another replica has made the same request just now.
        return Approval.objects.defer("arguments").filter(digest=digest).latest("created_at")


def _find(digest: str) -> Approval | None:
    found = Approval.objects.defer("arguments").filter(
        digest=digest, state__in=_STATES_BY_PRIORITY, expires_at__gt=timezone.now()
    )
    return min(found, key=lambda each: _STATES_BY_PRIORITY.index(Status(each.state)), default=None)


def _request(call: GovernedCall, policy: PublishedPolicy, digest: str) -> Approval:
    approval = _new_approval(call, policy, digest)
    pending = Approval.objects.with_status(Status.PENDING)
    if pending.filter(requester=approval.requester).count() >= MAX_PENDING:
        advice = f"It needs an approval, but {MAX_PENDING} of your requests are pending already."
        raise CannotRequest(policy, f"{advice} Wait until some are decided or have expired.")
    with transaction.atomic():
        # Locked, so that an edit of the policy either is seen here or expires this request.
        stored = Policy.objects.select_for_update().filter(pk=policy.row_id, enabled=True).first()
        if stored is None or stored.digest != policy.digest:
            raise CannotRequest(policy, "The policy has just changed. Make the call again.")
        ended = Approval.objects.filter(digest=digest, expires_at__lte=timezone.now())
        ended.filter(state=Status.PENDING).update(state=Status.EXPIRED)
        approval.save(force_insert=True)
        asker = approval.user_name or approval.caller_name
        announce(
            "approval.requested",
            f"{asker} asks to run {approval.bundle_id}/{approval.name}.",
            approval.path,
            approvalId=str(approval.pk),
            policy=policy.name,
            approvers=policy.approvers,
        )
    return approval


def _new_approval(call: GovernedCall, policy: PublishedPolicy, digest: str) -> Approval:
    check = call.check
    caller = check.caller
    approvers = policy.approvers
    team_id = None
    if approvers.startswith(TEAM_APPROVERS):
        teams = Team.objects.filter(name=approvers.removeprefix(TEAM_APPROVERS))
        team_id = teams.values_list("pk", flat=True).first()
        # The admins stand in for a team that was deleted.
        approvers = Approvers.TEAM if team_id else Approvers.ADMINS
    return Approval(
        digest=digest,
        expires_at=timezone.now() + timedelta(minutes=policy.expires_in_minutes),
        caller_id=caller.id,
        caller_name=caller.name,
        user_id=caller.user_id,
        user_name=caller.user_name,
        team_name=caller.team_names[0] if caller.teams and not caller.user_id else "",
        requester=holder_of(caller).id,
        key_author_ids=AppKey.authors_of_team_key(caller.id),
        bundle_id=check.bundle.id,
        name=storable(check.item.name),
        # An approver sees all but the caller's secret variables.
        arguments=Redactor(caller.secrets).for_pages(check.arguments_for(policy)),
        pinned_names=list(check.pinned),
        keeps_arguments=check.bundle.records_bodies and not call.request.record.masks,
        policy_id=policy.row_id,
        policy_name=policy.name,
        policy_digest=policy.digest,
        approvers=approvers,
        approver_team_id=team_id,
    )
