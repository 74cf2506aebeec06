"""What admins and clients do to a running site. Each change fails unless it has taken effect."""

import json
from itertools import count

from tests.benchmarks.scale.sites import PATIENCE_SECONDS
from tests.support.waiting import eventually

_numbers = count(1)


def rename_bundle(site, bundle_id):
    name = f"{bundle_id.title()}, name {next(_numbers)}"
    edited = site.portal.ok("PATCH", f"bundles/{bundle_id}", {"displayName": name})
    assert edited["displayName"] == name


def add_key(site, team):
    site.portal.new_key(f"route:{team.name}")


def refresh_token(site, caller):
    form = {
        "grant_type": "refresh_token",
        "client_id": site.company.client_id,
        "refresh_token": caller.refresh_token,
    }
    tokens = site.portal.ok("POST", "/oauth/token", key=None, data=form)
    caller.secret = tokens["access_token"]
    caller.refresh_token = tokens["refresh_token"]


def hold_change(site):
    """Change a tool of the reviewed bundle, and return the ID of the snapshot that is held."""
    bundle_id = site.company.reviewed_bundle
    site.portal.http.post(f"{site.company.url_of(bundle_id)}/revise").raise_for_status()
    site.portal.ok("POST", f"bundles/{bundle_id}/sync")
    site.wait_for_syncs()
    newest = site.portal.ok("GET", f"bundles/{bundle_id}/snapshots")[0]
    assert newest["state"] == "held", newest
    return newest["id"]


def publish(site, snapshot_id):
    """Publish a held change, and wait until each stream whose list has the tool has heard."""
    bundle_id = site.company.reviewed_bundle
    heard_before = {
        stream: stream.list_changes
        for stream in site.streams
        if stream.caller.route and bundle_id in stream.caller.bundles
    }

    def have_all_heard():
        return all(stream.list_changes > heard for stream, heard in heard_before.items())

    site.portal.ok("POST", f"bundles/{bundle_id}/snapshots/{snapshot_id}/publish")
    eventually(have_all_heard, PATIENCE_SECONDS)


def import_file(site, content):
    outcome = site.portal.ok("POST", "import", content=content)
    assert not outcome["problems"], outcome["problems"][:5]
    return outcome


def file_with_renamed_bundles(company, one_in):
    """The company's whole configuration, in which some bundles have a new display name."""
    configuration = company.configuration()
    for bundle in configuration["bundles"][::one_in]:
        bundle["displayName"] += f", name {next(_numbers)}"
    return json.dumps(configuration)
