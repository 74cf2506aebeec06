"""Adds the rows that no page or API makes with ease, and puts off every expiry."""

from datetime import UTC, datetime, timedelta

from allauth.account.models import EmailAddress, EmailConfirmation
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialToken
from django.apps import apps
from django.contrib.auth.models import Group, Permission, User
from django.contrib.sessions.models import Session
from django.db.models import F
from oauth2_provider.models import AccessToken, Application, DeviceGrant, Grant, IDToken

from gateway.models import Call, Home
from registry.models import (
    AppKey,
    AuditEvent,
    Bundle,
    Delivery,
    Invitation,
    PortalSettings,
    PortalState,
    Team,
    UnusedSearch,
    UpstreamCredential,
)
from testbench.models import PlannerRule, SavedConnection, SystemPrompt, Tab

FAR_FUTURE = datetime(2200, 1, 1, tzinfo=UTC)
CENTURY = timedelta(days=36_500)

admin, tester = User.objects.get(username="admin"), User.objects.get(username="tester")
team, client = Team.objects.get(), Application.objects.get()

group = Group.objects.create(name="made-up group")
group.permissions.add(Permission.objects.get(codename="view_bundle"))
tester.groups.add(group)
tester.user_permissions.add(Permission.objects.get(codename="view_route"))

EmailConfirmation.objects.create(email_address=EmailAddress.objects.get(), key="made-up-key")
provider = SocialApp.objects.create(provider="made-up", name="made-up", client_id="made-up")
SocialToken.objects.create(app=provider, account=SocialAccount.objects.get(), token="made-up")
IDToken.objects.create(user=tester, application=client, expires=FAR_FUTURE)
DeviceGrant.objects.create(
    device_code="made-up", user_code="MADEUP", client_id=client.client_id, expires=FAR_FUTURE
)

Home.objects.create(caller_id="key:999", replica="a made-up replica", used_at=FAR_FUTURE)
PortalSettings(pk=1, call_timeout_seconds=45, access_contact="the made-up help desk").save()
PortalState.objects.update(demo={"apiKeys": {"external-tools": "made-up-demo-key"}})

SystemPrompt.objects.create(team=team, name="brief", text="Answer in one line.")
PlannerRule.objects.create(
    name="echo", keywords=["repeat"], tool="echo", arguments=[["say", "repeat (.*)", ""]]
)
over_http = {
    "name": "over HTTP",
    "url": f"{Bundle.objects.get(bundle_id='notes').url}&tab=made-up-tab-token",
    "headers": {"X-Tab": "made-up-tab-header"},
    "oauth_client_secret": "made-up-tab-client-secret",
}
on_stdio = {
    "name": "on stdio",
    "transport": "stdio",
    "command": f"{Bundle.objects.get(bundle_id='local').command[0]} --token made-up-tab-argument",
    "env": {"TOKEN": "made-up-tab-env"},
}
for connection in (over_http, on_stdio):
    Tab.objects.create(user=admin, **connection)
    SavedConnection.objects.create(**connection)

Session.objects.update(expire_date=FAR_FUTURE)
Invitation.objects.update(expires_at=FAR_FUTURE)
AccessToken.objects.exclude(user=None).update(expires=FAR_FUTURE)
Grant.objects.update(expires=FAR_FUTURE)
AppKey.objects.exclude(previous_until=None).update(previous_until=FAR_FUTURE)
for model in (AppKey, UpstreamCredential):
    model.objects.exclude(expires_at=None).update(expires_at=FAR_FUTURE)
# A start deletes what is past its retention.
for model, column in [
    (Call, "started_at"),
    (AuditEvent, "time"),
    (Delivery, "created_at"),
    (UnusedSearch, "created_at"),
]:
    model.objects.update(**{column: F(column) + CENTURY})

for model in apps.get_models(include_auto_created=True):
    rows = list(model._base_manager.all())
    assert rows, f"{model._meta.db_table} has no row"
    for field in model._meta.concrete_fields:
        if type(field).__name__.startswith("Encrypted"):
            assert any(getattr(row, field.name) for row in rows), f"{field} holds no secret"
