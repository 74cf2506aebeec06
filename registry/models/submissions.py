"""Forms that were sent a moment ago, so that no replica acts on one of them again."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

SUBMISSIONS_KEPT = timedelta(minutes=10)


class SubmissionQuerySet(models.QuerySet["Submission"]):
    def expired(self) -> "SubmissionQuerySet":
        return self.filter(created_at__lt=timezone.now() - SUBMISSIONS_KEPT)


class Submission(models.Model):
    digest = models.CharField(max_length=64, primary_key=True)
    created_at = models.DateTimeField(default=timezone.now)
    # Empty while the form's view runs. Only the same request again can decrypt it.
    sealed_response = models.TextField(blank=True)

    objects = SubmissionQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Form sent at {self.created_at}"
