from typing import Any

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import registry.models.fields


def date_published_snapshots(apps: Any, schema_editor: Any) -> None:
    """Of the superseded ones it is not known which were ever published."""
    snapshots = apps.get_model("registry", "Snapshot").objects.using(schema_editor.connection.alias)
    snapshots.filter(state="published").update(published_at=models.F("created_at"))


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0017_replies_and_written_examples"),
    ]

    operations = [
        migrations.AddField(
            model_name="bundle",
            name="contact",
            field=models.CharField(
                blank=True,
                default="",
                help_text="Whom to ask about it, such as a channel.",
                max_length=300,
            ),
        ),
        migrations.AddField(
            model_name="bundle",
            name="description",
            field=models.TextField(
                blank=True, default="", validators=[django.core.validators.MaxLengthValidator(2000)]
            ),
        ),
        migrations.AddField(
            model_name="bundle",
            name="discoverable",
            field=models.BooleanField(
                default=False,
                help_text="Everyone who is signed in sees its description and its tools' names and descriptions in the catalog, and may ask for it.",
            ),
        ),
        migrations.AddField(
            model_name="bundle",
            name="managed_by",
            field=models.CharField(blank=True, default="", editable=False, max_length=200),
        ),
        migrations.AddField(
            model_name="bundle",
            name="tags",
            field=registry.models.fields.JsonTextField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="policy",
            name="managed_by",
            field=models.CharField(blank=True, default="", editable=False, max_length=200),
        ),
        migrations.AddField(
            model_name="route",
            name="created_at",
            field=models.DateTimeField(default=django.utils.timezone.now, editable=False),
        ),
        migrations.AddField(
            model_name="route",
            name="description",
            field=models.TextField(
                blank=True, default="", validators=[django.core.validators.MaxLengthValidator(2000)]
            ),
        ),
        migrations.AddField(
            model_name="route",
            name="discoverable",
            field=models.BooleanField(
                default=False,
                help_text="Everyone who is signed in sees its description and its tools' names and descriptions in the catalog, and may ask for it.",
            ),
        ),
        migrations.AddField(
            model_name="route",
            name="listed",
            field=models.BooleanField(
                default=False,
                help_text="Anyone finds its name, description and URL in the portal's MCP registry, at /v0.1/servers. Calling it still takes a key or a sign-in.",
            ),
        ),
        migrations.AddField(
            model_name="route",
            name="managed_by",
            field=models.CharField(blank=True, default="", editable=False, max_length=200),
        ),
        migrations.AddField(
            model_name="route",
            name="team",
            field=models.ForeignKey(
                blank=True,
                help_text="Its maintainers edit the route, which then gives only tools that the team has.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="own_routes",
                to="registry.team",
                verbose_name="owning team",
            ),
        ),
        migrations.AddField(
            model_name="route",
            name="updated_at",
            field=models.DateTimeField(default=django.utils.timezone.now, editable=False),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="published_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="team",
            name="awaited_members",
            field=registry.models.fields.JsonTextField(blank=True, default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="team",
            name="managed_by",
            field=models.CharField(blank=True, default="", editable=False, max_length=200),
        ),
        migrations.AddField(
            model_name="webhook",
            name="managed_by",
            field=models.CharField(blank=True, default="", editable=False, max_length=200),
        ),
        migrations.AlterField(
            model_name="invitation",
            name="role",
            field=models.CharField(
                choices=[
                    ("member", "member"),
                    ("viewer", "viewer"),
                    ("tester", "tester"),
                    ("maintainer", "maintainer"),
                ],
                default="tester",
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="membership",
            name="role",
            field=models.CharField(
                choices=[
                    ("member", "member"),
                    ("viewer", "viewer"),
                    ("tester", "tester"),
                    ("maintainer", "maintainer"),
                ],
                default="tester",
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="route",
            name="public_registry",
            field=models.BooleanField(
                default=False,
                help_text="Its route document, which outside servers pull, can be read with no key.",
                verbose_name="public document",
            ),
        ),
        migrations.CreateModel(
            name="AccessRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reason", models.TextField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("denied", "Denied"),
                            ("withdrawn", "Withdrawn"),
                            ("revoked", "Revoked"),
                        ],
                        db_index=True,
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("asked_by", models.CharField(max_length=300)),
                ("asked_by_id", models.CharField(max_length=64)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("decided_by", models.CharField(blank=True, max_length=300)),
                ("decided_at", models.DateTimeField(null=True)),
                ("answer", models.TextField(blank=True)),
                (
                    "bundle",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="access_requests",
                        to="registry.bundle",
                    ),
                ),
                (
                    "route",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="access_requests",
                        to="registry.route",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="access_requests",
                        to="registry.team",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.RunPython(date_published_snapshots, migrations.RunPython.noop),
    ]
