from typing import Any

import django.core.validators
from django.db import migrations, models

import registry.models.fields


def renew_vectors_with_examples(apps: Any, schema_editor: Any) -> None:
    """Examples had vectors of their own, and now count in their tool's."""
    of_examples = apps.get_model("registry", "ToolVector").objects.filter(kind="example")
    tools = apps.get_model("registry", "Tool").objects
    tools.filter(pk__in=of_examples.values("tool")).update(embedded_with="")
    of_examples.delete()


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0016_identity_sandbox_and_secret_files"),
    ]

    operations = [
        migrations.AddField(
            model_name="portalsettings",
            name="max_result_characters",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="An agent gets a longer result's start, and reads on with read_result. Left empty, every result comes whole.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(200),
                    django.core.validators.MaxValueValidator(100000000),
                ],
                verbose_name="longest result (characters)",
            ),
        ),
        migrations.AddField(
            model_name="portalsettings",
            name="search_detail",
            field=models.CharField(
                choices=[
                    ("full", "Full: whole definitions"),
                    ("brief", "Brief: one line for each tool"),
                ],
                default="full",
                help_text="What search_tools gives unless the agent asks. In code mode it is brief.",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="route",
            name="max_result_characters",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="An agent gets a longer result's start, and reads on with read_result. Left empty, every result comes whole.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(200),
                    django.core.validators.MaxValueValidator(100000000),
                ],
                verbose_name="longest result (characters)",
            ),
        ),
        migrations.AddField(
            model_name="route",
            name="search_detail",
            field=models.CharField(
                choices=[
                    ("full", "Full: whole definitions"),
                    ("brief", "Brief: one line for each tool"),
                ],
                default="full",
                help_text="What search_tools gives unless the agent asks. In code mode it is brief.",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="tool",
            name="written_by",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="tool",
            name="written_examples",
            field=registry.models.fields.JsonTextField(blank=True, default=list),
        ),
        migrations.AlterField(
            model_name="route",
            name="mode",
            field=models.CharField(
                choices=[
                    ("full", "Full: list every tool"),
                    ("meta", "Meta: list search_tools and execute_tool"),
                    ("code", "Code: list search_tools and run_code"),
                ],
                default="full",
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="toolvector",
            name="kind",
            field=models.CharField(
                choices=[("hybrid", "Hybrid"), ("classic", "Classic")], max_length=10
            ),
        ),
        migrations.RunPython(renew_vectors_with_examples, migrations.RunPython.noop),
    ]
