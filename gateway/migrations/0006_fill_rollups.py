from typing import Any

from django.db import migrations

from gateway.records import rollups


def count_stored_calls(apps: Any, schema_editor: Any) -> None:
    rollups.rebuild()


class Migration(migrations.Migration):
    dependencies = [
        ("gateway", "0005_rollups"),
    ]

    operations = [
        migrations.RunPython(count_stored_calls, migrations.RunPython.noop),
    ]
