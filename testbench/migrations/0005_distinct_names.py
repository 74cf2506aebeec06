"""What each user had of their own goes to the admins, where names must differ."""

from typing import Any

from django.db import migrations


def number_repeated_names(apps: Any, schema_editor: Any) -> None:
    for name in ("Environment", "SavedConnection", "SystemPrompt"):
        rows = apps.get_model("testbench", name).objects
        names = list(rows.order_by("pk").values_list("pk", "name"))
        taken, seen = {name for _, name in names}, set()
        for pk, old in names:
            if old in seen:
                numbered = (f"{old[:90]} ({number})" for number in range(2, len(taken) + 2))
                taken.add(new := next(each for each in numbered if each not in taken))
                rows.filter(pk=pk).update(name=new)
            seen.add(old)


class Migration(migrations.Migration):
    dependencies = [("testbench", "0004_change_control")]

    operations = [migrations.RunPython(number_repeated_names, migrations.RunPython.noop)]
