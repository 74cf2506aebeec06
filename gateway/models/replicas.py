"""The replica to which each caller is assigned."""

from datetime import timedelta
from typing import Self

from django.db import models
from django.utils import timezone

HOME_KEPT_FOR = timedelta(days=2)


class HomeQuerySet(models.QuerySet["Home"]):
    def claim(self, caller_id: str, replica: str, ended: str = "") -> str:
        """Return the caller's replica, which becomes `replica` if it had none or `ended`."""
        own = self.filter(pk=caller_id)
        now = timezone.now()
        if ended:
            # Of two replicas that notice at once, one wins.
            own.filter(replica=ended).update(replica=replica)
        home, _ = self.get_or_create(pk=caller_id, defaults={"replica": replica, "used_at": now})
        if now - home.used_at > HOME_KEPT_FOR / 2:
            own.update(used_at=now)
        return home.replica

    def unused(self) -> Self:
        return self.filter(used_at__lt=timezone.now() - HOME_KEPT_FOR)


class Home(models.Model):
    """The replica to which a caller is assigned: it holds their upstream state and their bench."""

    caller_id = models.CharField(primary_key=True, max_length=64)
    replica = models.TextField()
    used_at = models.DateTimeField()

    objects = HomeQuerySet.as_manager()

    def __str__(self) -> str:
        return f"The replica of {self.caller_id}"
