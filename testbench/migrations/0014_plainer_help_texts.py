import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("testbench", "0013_self_service"),
    ]

    operations = [
        migrations.AlterField(
            model_name="chatmodel",
            name="is_default",
            field=models.BooleanField(
                default=False,
                help_text="Use this model for new conversations, and wherever no model is named.",
                verbose_name="default",
            ),
        ),
        migrations.AlterField(
            model_name="chatmodel",
            name="name",
            field=models.CharField(
                help_text="The model's name in the provider's API.", max_length=200
            ),
        ),
        migrations.AlterField(
            model_name="examplejob",
            name="replaces",
            field=models.BooleanField(
                default=False,
                help_text="Also replace earlier model-written examples. Any edits to those are lost.",
                verbose_name="write anew",
            ),
        ),
        migrations.AlterField(
            model_name="plannerrule",
            name="order",
            field=models.IntegerField(
                default=0,
                help_text="If two rules for the same tool apply, the one with the lower number is used.",
            ),
        ),
        migrations.AlterField(
            model_name="plannerrule",
            name="tool",
            field=models.CharField(
                help_text="The tool's name on its server, or the name that agents see.",
                max_length=300,
            ),
        ),
        migrations.AlterField(
            model_name="provider",
            name="timeout_seconds",
            field=models.FloatField(
                default=120,
                help_text="A request fails if the provider sends nothing for this long.",
                validators=[
                    django.core.validators.MinValueValidator(0.1),
                    django.core.validators.MaxValueValidator(600),
                ],
                verbose_name="time-out (seconds)",
            ),
        ),
    ]
