import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0017_replies_and_written_examples"),
        ("testbench", "0011_sandbox_and_secret_files"),
    ]

    operations = [
        migrations.CreateModel(
            name="ExampleJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("finished_at", models.DateTimeField(db_index=True, null=True)),
                ("lease_until", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waits for new tools"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Stopped"),
                        ],
                        default="queued",
                        max_length=20,
                    ),
                ),
                ("model_name", models.TextField(editable=False, verbose_name="model")),
                (
                    "replaces",
                    models.BooleanField(
                        default=False,
                        help_text="Also for tools that have model-written examples. Edits of those are lost.",
                        verbose_name="write anew",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="started"
                    ),
                ),
                ("attempt", models.PositiveIntegerField(default=0, editable=False)),
                ("last_tool_id", models.BigIntegerField(default=0, editable=False)),
                ("written", models.PositiveIntegerField(default=0, editable=False)),
                ("skipped", models.PositiveIntegerField(default=0, editable=False)),
                ("input_tokens", models.BigIntegerField(default=0, editable=False)),
                ("output_tokens", models.BigIntegerField(default=0, editable=False)),
                ("cost", models.FloatField(editable=False, null=True)),
                ("problem", models.TextField(blank=True, editable=False)),
                (
                    "bundle",
                    models.ForeignKey(
                        blank=True,
                        help_text="A job with no bundle writes examples for every new tool, until it is stopped.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="registry.bundle",
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        help_text="Its provider gets each tool's name, description and parameters.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="testbench.chatmodel",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
    ]
