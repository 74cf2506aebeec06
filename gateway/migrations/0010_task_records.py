from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("gateway", "0009_approvals_and_quotas"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="task_ticket",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="call",
            name="outcome",
            field=models.CharField(
                choices=[
                    ("ok", "OK"),
                    ("tool_error", "Tool error"),
                    ("error", "Protocol error"),
                    ("failed", "Upstream failed"),
                    ("timeout", "Timed out"),
                    ("cancelled", "Cancelled"),
                    ("input_required", "Asked for input"),
                    ("denied", "Refused"),
                    ("unknown", "Unknown name"),
                    ("working", "Running as a task"),
                ],
                max_length=20,
            ),
        ),
    ]
