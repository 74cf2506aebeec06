"""What the upgrade makes of release 1's rejections, and of its record of who made a key."""

from importlib import import_module

from django.apps import apps
from django.contrib.auth.models import User

from registry.events.audit_trail import Author
from registry.models import AppKey, Bundle, Snapshot

migration = import_module("registry.migrations.0009_role_sources_and_key_authors")


def test_only_the_newest_rejected_version_stays_out(database):
    [bundle] = Bundle.objects.bulk_create([Bundle(bundle_id="shop")])
    for state in ("published", "rejected", "rejected"):
        Snapshot.objects.create(bundle=bundle, state=state, definitions={})
    migration.keep_rejected_versions_out(apps, None)
    assert [snapshot.stays_out for snapshot in bundle.snapshots.all()] == [True, False, False]


def test_a_stored_key_names_the_user_who_made_it(database):
    AppKey(name="hers").issue_by(Author("in the browser", User.objects.create_user("ann")))
    AppKey(name="a script's").issue_by(Author("on the command line"))
    AppKey.objects.update(created_by="")
    migration.name_key_authors(apps, None)
    assert dict(AppKey.objects.values_list("name", "created_by")) == {
        "hers": "ann",
        "a script's": "",
    }
