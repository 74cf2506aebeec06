"""Telling the user and the log when an OIDC sign-in lacks something that teams go by."""

import logging

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest

from portal.signin.claims import Claims
from registry.events.live_log import log, one_line
from registry.models import Team
from registry.secrets.redaction import Redactor

logger = logging.getLogger(__name__)

# templates/portal/signin/missing_claims.html shows it for as long as the session lasts.
_SESSION_KEY = "missing_claims"


def why_no_team(claims: Claims) -> str:
    """Say why a new user is refused."""
    teams = list(Team.objects.all())
    causes = []
    if claims.groups_problem and any(team.groups for team in teams):
        causes.append(claims.groups_problem)
    if any(team.domains for team in teams):
        if not claims.groups_problem:
            causes.append("none of your groups belongs to a team")
        causes.append(claims.domain_problem or "your e-mail domain belongs to no team")
    return ", and ".join(causes) or claims.groups_problem or "none of your groups belongs to a team"


def report_missing_claims(request: HttpRequest, user: User, claims: Claims) -> None:
    notice = " ".join(_notices(claims))
    request.session[_SESSION_KEY] = notice
    if not notice:
        return
    line = f"User '{user}': {notice}"
    log.write("WARN", "auth", line, caller_id=f"user:{user.pk}")
    logger.warning("%s", one_line(line, Redactor()))
    # Someone with no team finds it on the page that says so.
    if user.memberships.exists():
        messages.warning(request, notice)


def _notices(claims: Claims) -> list[str]:
    """Report a missing claim only if a team goes by it. Google, for one, never sends groups."""
    teams = list(Team.objects.all())
    notices = []
    if claims.groups is None and any(team.groups for team in teams):
        notices.append(f"Roles from groups stay as they were: {claims.groups_problem}.")
    if claims.domain_problem and any(claims.domain in team.domains for team in teams):
        notices.append(f"The domain {claims.domain} gives no role: {claims.domain_problem}.")
    if not claims.domain and any(team.domains for team in teams):
        notices.append(f"No domain gives a role: {claims.domain_problem}.")
    return notices
