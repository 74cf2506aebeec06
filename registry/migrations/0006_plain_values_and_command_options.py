import django.core.validators
from django.db import migrations, models

import registry.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0005_teams"),
    ]

    operations = [
        migrations.AddField(
            model_name="bundle",
            name="cwd",
            field=models.TextField(blank=True, default="", verbose_name="working folder"),
        ),
        migrations.AddField(
            model_name="bundle",
            name="max_processes",
            field=models.PositiveIntegerField(
                default=32,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(100000),
                ],
                verbose_name="process limit",
            ),
        ),
        migrations.AddField(
            model_name="bundle",
            name="plain_values",
            field=registry.models.fields.JsonTextField(blank=True, default=list),
        ),
    ]
