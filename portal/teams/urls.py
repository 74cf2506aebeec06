"""The URLs of a team's pages."""

from django.urls import path

from portal.teams import bundles, members, overview, policies, routes
from registry.api.urls import with_optional_slash

urlpatterns = [
    *with_optional_slash("teams/<id:name>", overview.team_page, "team"),
    path("teams/<id:name>/members", members.set_member, name="team-member"),
    path("teams/<id:name>/invitations", overview.invite, name="team-invite"),
    path(
        "teams/<id:name>/invitations/<number:invitation_id>/withdraw",
        overview.withdraw,
        name="team-withdraw",
    ),
    path("teams/<id:name>/keys", overview.create_key, name="team-key"),
    path("teams/<id:name>/keys/<number:key_id>/revoke", overview.revoke, name="team-revoke"),
    path("teams/<id:name>/new-bundle", bundles.edit, name="team-new-bundle"),
    path("teams/<id:name>/new-bundle/find", bundles.find, name="team-find-bundle"),
    path("teams/<id:name>/check-bundle", bundles.check, name="team-check-bundle"),
    path("teams/<id:name>/bundles/<id:bundle_id>", bundles.edit, name="team-bundle"),
    path("teams/<id:name>/bundles/<id:bundle_id>/sync", bundles.sync, name="team-sync"),
    path("teams/<id:name>/bundles/<id:bundle_id>/delete", bundles.delete, name="team-delete"),
    path("teams/<id:name>/new-route", routes.edit, name="team-route"),
    path("teams/<id:name>/new-route/cost", routes.cost, name="team-route-cost"),
    path("teams/<id:name>/routes/<id:route_key>", routes.edit, name="team-route"),
    path("teams/<id:name>/routes/<id:route_key>/cost", routes.cost, name="team-route-cost"),
    path("teams/<id:name>/routes/<id:route_key>/delete", routes.delete, name="team-delete-route"),
    path("teams/<id:name>/new-policy", policies.edit, name="team-policy"),
    path("teams/<id:name>/new-policy/check", policies.check, name="team-check-policy"),
    path("teams/<id:name>/policies/<id:policy_name>", policies.edit, name="team-policy"),
    path(
        "teams/<id:name>/policies/<id:policy_name>/check", policies.check, name="team-check-policy"
    ),
    path(
        "teams/<id:name>/policies/<id:policy_name>/switch",
        policies.switch,
        name="team-switch-policy",
    ),
    path(
        "teams/<id:name>/policies/<id:policy_name>/delete",
        policies.delete,
        name="team-delete-policy",
    ),
]
