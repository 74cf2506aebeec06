"""Storing the teams, their members, and every key and OAuth token."""

import hashlib
import uuid
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, RefreshToken

from registry.models import AppKey, AuditEvent, Bundle, Membership, Route, Team

# Longer than a real token's hour, so that a kept company's tokens still work.
TOKEN_LIFE = timedelta(days=7)
BATCH_SIZE = 500


def digest(secret):
    return hashlib.sha256(secret.encode()).hexdigest()


@transaction.atomic
def seed(plan):
    teams = {name: store_team(name, bundles) for name, bundles in plan["teams"].items()}
    users = store_members(plan["roles"], teams)
    callers = plan["callers"]
    keys = [new_key("root", plan["admin_key"], ["admin"])]
    for caller in callers:
        if caller["kind"] != "token":
            key = new_key(caller["name"], caller["secret"], scopes_of(caller))
            key.team = teams.get(caller["team"])
            key.owner = users.get(caller["user"])
            keys.append(key)
    AppKey.objects.bulk_create(keys, BATCH_SIZE)
    store_tokens([each for each in callers if each["kind"] == "token"], users, plan["client_id"])
    events = (
        AuditEvent(
            topic="key", actor=each["user"] or "admin", subject=each["name"], detail="Added."
        )
        for each in callers
    )
    AuditEvent.objects.bulk_create(events, BATCH_SIZE)


def store_team(name, own_bundles):
    team = Team.objects.create(name=name)
    team.routes.add(Route.objects.get(route_key=name))
    Bundle.objects.filter(bundle_id__in=own_bundles).update(team=team)
    return team


def store_members(roles, teams):
    # A password that starts with "!" is one with which nobody can sign in.
    users = {name: User(username=name, password="!") for name in roles}
    User.objects.bulk_create(users.values(), BATCH_SIZE)
    memberships = (
        Membership(user=users[name], team=teams[team], role=role)
        for name, own_roles in roles.items()
        for team, role in own_roles.items()
    )
    Membership.objects.bulk_create(memberships, BATCH_SIZE)
    return users


def scopes_of(caller):
    if caller["kind"] == "wide key":
        return ["route:*"]
    if caller["kind"] == "team key":
        return [f"route:{caller['route']}"]
    return ["route:*", "bundle:*"]


def new_key(name, secret, scopes):
    return AppKey(name=name, scopes=scopes, hint=secret[:8], hash=digest(secret))


def store_tokens(callers, users, client_id):
    client = Application.objects.create(
        name="Desktop client",
        client_id=client_id,
        client_type=Application.CLIENT_PUBLIC,
        authorization_grant_type=Application.GRANT_AUTHORIZATION_CODE,
        redirect_uris="http://127.0.0.1/callback",
    )
    access_tokens, refresh_tokens = [], []
    for caller in callers:
        grant = {
            "user": users[caller["user"]],
            "application": client,
            "resource": [f"http://127.0.0.1{caller['path']}"],
        }
        access_token = AccessToken(
            token_checksum=digest(caller["secret"]),
            expires=timezone.now() + TOKEN_LIFE,
            scope="mcp",
            **grant,
        )
        access_tokens.append(access_token)
        refresh_tokens.append(
            RefreshToken(
                token_checksum=digest(caller["refresh_token"]),
                access_token=access_token,
                token_family=uuid.uuid4(),
                **grant,
            )
        )
    AccessToken.objects.bulk_create(access_tokens, BATCH_SIZE)
    RefreshToken.objects.bulk_create(refresh_tokens, BATCH_SIZE)
