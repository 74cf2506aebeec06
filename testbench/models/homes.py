from django.conf import settings
from django.db import models


class Home(models.Model):
    """The replica that holds a user's runs and connections."""

    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+"
    )
    replica = models.TextField()

    def __str__(self) -> str:
        return f"Home of user {self.user_id}"
