from typing import Any

from django.db import migrations

import registry.models.fields


def keep_one_default_model(apps: Any, schema_editor: Any) -> None:
    """Of several defaults, only the first had any effect."""
    defaults = apps.get_model("testbench", "ChatModel").objects.filter(is_default=True)
    first = defaults.order_by("provider__name", "name").values_list("pk", flat=True).first()
    if first is not None:
        defaults.exclude(pk=first).update(is_default=False)


class Migration(migrations.Migration):
    dependencies = [
        ("testbench", "0007_outdated_runs"),
    ]

    operations = [
        migrations.AddField(
            model_name="provider",
            name="former_names",
            field=registry.models.fields.JsonTextField(blank=True, default=list, editable=False),
        ),
        migrations.RunPython(keep_one_default_model, migrations.RunPython.noop),
    ]
