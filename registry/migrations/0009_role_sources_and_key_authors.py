from typing import Any

from django.contrib.admin.models import ADDITION
from django.db import migrations, models
from django.db.models import Max


def keep_rejected_versions_out(apps: Any, schema_editor: Any) -> None:
    """Only a bundle's newest snapshot can be what its server still serves."""
    snapshots = apps.get_model("registry", "Snapshot").objects
    newest = snapshots.order_by().values("bundle").annotate(newest=Max("pk")).values("newest")
    snapshots.filter(pk__in=newest, state="rejected").update(stays_out=True)


def name_key_authors(apps: Any, schema_editor: Any) -> None:
    """The admin's history knows who made a key, unless another key or a command did."""
    keys = apps.get_model("registry", "AppKey").objects
    additions = apps.get_model("admin", "LogEntry").objects.filter(
        content_type__app_label="registry", content_type__model="appkey", action_flag=ADDITION
    )
    authors = additions.exclude(user__username="(API)").values_list("object_id", "user__username")
    for key_id, username in list(authors):
        keys.filter(pk=key_id).update(created_by=username)


class Migration(migrations.Migration):
    dependencies = [
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("registry", "0008_submissions"),
    ]

    operations = [
        migrations.AddField(
            model_name="appkey",
            name="created_by",
            field=models.CharField(
                blank=True, editable=False, max_length=300, verbose_name="made by"
            ),
        ),
        migrations.AddField(
            model_name="appkey",
            name="rotated_by",
            field=models.CharField(blank=True, editable=False, max_length=300),
        ),
        migrations.AddField(
            model_name="membership",
            name="invited_role",
            field=models.CharField(blank=True, editable=False, max_length=20),
        ),
        migrations.AddField(
            model_name="membership",
            name="unused_group_role",
            field=models.CharField(blank=True, editable=False, max_length=20),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="stays_out",
            field=models.BooleanField(default=False),
        ),
        migrations.RunPython(keep_rejected_versions_out, migrations.RunPython.noop),
        migrations.RunPython(name_key_authors, migrations.RunPython.noop),
    ]
