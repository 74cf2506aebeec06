from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("gateway", "0006_fill_rollups")]

    operations = [
        migrations.AddField(model_name="call", name="template", field=models.TextField(null=True)),
    ]
