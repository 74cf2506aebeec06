from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("testbench", "0006_teams")]

    operations = [
        migrations.AddField(
            model_name="suite",
            name="cases_version",
            field=models.PositiveIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name="suiterun",
            name="suite_version",
            field=models.PositiveIntegerField(default=0),
        ),
    ]
