"""Long results, which are kept for a while so that their callers can read them in parts."""

from django.db import models

from registry.models.fields import EncryptedJsonField


class KeptResult(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    caller_id = models.CharField(max_length=64)
    expires_at = models.DateTimeField()
    # In characters, as it counts against the limits.
    size = models.PositiveIntegerField()
    content = EncryptedJsonField()

    class Meta:
        # With the sizes, so that adding them up reads no content.
        indexes = [
            models.Index(fields=["expires_at", "size"], name="kept_results_by_age"),
            models.Index(
                fields=["caller_id", "expires_at", "size"], name="kept_results_of_a_caller"
            ),
        ]

    def __str__(self) -> str:
        return f"A result for {self.caller_id}"
