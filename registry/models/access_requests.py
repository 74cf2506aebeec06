"""A team's request for a discoverable bundle or route, and the decision on it."""

from typing import Any, Self

from django.db import models, transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.signals import m2m_changed
from django.utils import timezone

from registry.access.decisions import Access, Decision
from registry.events.audit_trail import Author
from registry.lib.jsontext import storable
from registry.models.bundles import Bundle
from registry.models.keys import MAX_AUTHOR
from registry.models.portal import PortalState
from registry.models.routes import Route, RouteBundle
from registry.models.teams import Team
from registry.models.webhooks import announce

MAX_REASON_CHARACTERS = 1000


class Status(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    WITHDRAWN = "withdrawn"
    REVOKED = "revoked"


# For each step, the status that a request must have before it, and the status after it.
STEPS = {
    "approve": (Status.PENDING, Status.APPROVED),
    "deny": (Status.PENDING, Status.DENIED),
    "withdraw": (Status.PENDING, Status.WITHDRAWN),
    "revoke": (Status.APPROVED, Status.REVOKED),
}


class Outdated(Exception):
    """A request cannot be made or decided, as things stand. The message says why."""


class AccessRequestQuerySet(models.QuerySet["AccessRequest"]):
    def open_to(self, access: Access) -> Self:
        """The requests by the caller's teams, and for the bundles and routes that it maintains."""
        requests = self.select_related("team", "bundle__team", "route__team")
        if access.caller.is_admin:
            return requests
        maintained = access.team_ids("maintainer")
        return requests.filter(
            Q(team__in=access.team_ids("member"))
            | Q(bundle__team__in=maintained)
            | Q(route__team__in=maintained)
        )

    def waiting_for(self, access: Access) -> Self:
        """The pending requests that the caller may decide."""
        pending = self.open_to(access).filter(status=Status.PENDING)
        if access.caller.is_admin:
            return pending
        maintained = access.team_ids("maintainer")
        if not maintained:
            return pending.none()
        selections = RouteBundle.objects.filter(route=OuterRef("route"))
        # A team cannot pass on a route that has a bundle which it does not own.
        foreign_selections = selections.filter(
            Q(bundle__team=None) | ~Q(bundle__team=models.F("route__team"))
        )
        is_own_route = Q(route__team__in=maintained) & ~Exists(foreign_selections)
        return pending.filter(Q(bundle__team__in=maintained) | is_own_route)


class AccessRequest(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="access_requests")
    # A request is for either a bundle or a route.
    bundle = models.ForeignKey(Bundle, models.CASCADE, null=True, related_name="access_requests")
    route = models.ForeignKey(Route, models.CASCADE, null=True, related_name="access_requests")
    reason = models.TextField()
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING, db_index=True)
    # The name is for people to read. The caller's ID stays the same if they are renamed.
    asked_by = models.CharField(max_length=MAX_AUTHOR)
    asked_by_id = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=timezone.now)
    decided_by = models.CharField(max_length=MAX_AUTHOR, blank=True)
    decided_at = models.DateTimeField(null=True)
    # The reason that was given with the last decision.
    answer = models.TextField(blank=True)

    objects = AccessRequestQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"of the team {self.team} for the {self.kind} {self.subject}"

    @classmethod
    @transaction.atomic
    def ask(cls, team: Team, subject: Bundle | Route, reason: str, by: Author) -> Self:
        """Store a request, and announce it. Raises Outdated."""
        PortalState.lock()
        kind = "bundle" if isinstance(subject, Bundle) else "route"
        if not (team.stored() and subject.stored()):
            raise Outdated(f"The team or the {kind} has just been deleted.")
        if team.has(subject):
            raise Outdated(f"The team {team} has the {kind} {subject} already.")
        if cls.objects.filter(team=team, status=Status.PENDING, **{kind: subject}).exists():
            raise Outdated(f"The team {team} has asked for the {kind} {subject} already.")
        request = cls(team=team, reason=reason, asked_by=by.name[:MAX_AUTHOR], asked_by_id=by.id)
        setattr(request, kind, subject)
        request.save()
        by.added(request)
        details: dict[str, Any] = {"bundleId" if kind == "bundle" else "routeKey": str(subject)}
        text = f"{by.name} asks for the {kind} {subject}, for the team {team}."
        announce(
            "access.requested", text, "/approvals", requestId=request.pk, team=team.name, **details
        )
        return request

    @property
    def subject(self) -> Bundle | Route:
        return self.bundle or self.route  # type: ignore[return-value]

    @property
    def kind(self) -> str:
        return "bundle" if self.bundle_id else "route"

    @property
    def summary(self) -> str:
        return f"Reason: {self.reason}" + (f" Answer: {self.answer}" if self.answer else "")

    @property
    def deciding_team(self) -> Team | None:
        """The team whose maintainers decide, beside the admins."""
        if self.route and not self.route.holds_only_own_bundles():
            return None
        return self.subject.team

    def may_take(self, step: str, access: Access) -> Decision:
        caller = access.caller
        if step == "withdraw":
            is_own = self.asked_by_id in (caller.id, f"user:{caller.user_id}")
            return access.has_role(self.team_id, "member" if is_own else "maintainer")
        deciding_team = self.deciding_team
        if self.subject.team_id and deciding_team is None and not caller.is_admin:
            return Decision(
                False,
                "Only an admin decides, since the route has a bundle that its team does not own.",
            )
        return access.has_role(deciding_team.pk if deciding_team else None, "maintainer")

    def take(self, step: str, answer: str, by: Author) -> None:
        """Take one of STEPS. Raises Outdated.

        Take the portal's lock before you read the request, and hold it until this returns.
        """
        needed, status = STEPS[step]
        if self.status != needed:
            raise Outdated(f"The request is not {needed}: it is {self.status}.")
        self.status = status
        self.answer = storable(answer.strip())[:MAX_REASON_CHARACTERS]
        self.decided_by = by.name[:MAX_AUTHOR]
        self.decided_at = timezone.now()
        self.save()
        grants = self.team.bundles if self.bundle_id else self.team.routes
        if status == Status.APPROVED:
            grants.add(self.subject)
        elif status == Status.REVOKED:
            grants.remove(self.subject)
        by.changed(self, status.label)


def _follow_lost_grants(instance: Team, action: str, **kwargs: Any) -> None:
    """Mark an approved request as revoked if an admin or an applied file removes its grant."""
    if action in ("post_remove", "post_clear"):
        approved = instance.access_requests.filter(status=Status.APPROVED)
        lost = approved.exclude(bundle__in=instance.bundles.all()).exclude(
            route__in=instance.routes.all()
        )
        lost.update(
            status=Status.REVOKED,
            answer="The grant was removed in the team's settings.",
            decided_by="the portal",
            decided_at=timezone.now(),
        )


m2m_changed.connect(_follow_lost_grants, sender=Team.routes.through)
m2m_changed.connect(_follow_lost_grants, sender=Team.bundles.through)
