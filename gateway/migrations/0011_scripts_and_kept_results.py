from django.db import migrations, models

import registry.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("gateway", "0010_task_records"),
    ]

    operations = [
        migrations.CreateModel(
            name="KeptResult",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("caller_id", models.CharField(max_length=64)),
                ("expires_at", models.DateTimeField()),
                ("size", models.PositiveIntegerField()),
                ("content", registry.models.fields.EncryptedJsonField()),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="parent_id",
            field=models.UUIDField(null=True, verbose_name="made by the script"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("parent_id__isnull", False)),
                fields=["parent_id", "started_at"],
                name="calls_of_a_script",
            ),
        ),
        migrations.AddIndex(
            model_name="keptresult",
            index=models.Index(fields=["expires_at", "size"], name="kept_results_by_age"),
        ),
        migrations.AddIndex(
            model_name="keptresult",
            index=models.Index(
                fields=["caller_id", "expires_at", "size"], name="kept_results_of_a_caller"
            ),
        ),
    ]
