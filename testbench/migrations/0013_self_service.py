from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("testbench", "0012_example_jobs"),
    ]

    operations = [
        migrations.AddField(
            model_name="provider",
            name="managed_by",
            field=models.CharField(blank=True, default="", editable=False, max_length=200),
        ),
        migrations.AddField(
            model_name="suite",
            name="managed_by",
            field=models.CharField(blank=True, default="", editable=False, max_length=200),
        ),
    ]
