"""The mark on a row that says which file manages it."""

from django.db import models

MAX_FILE_NAME = 200


class FileManaged(models.Model):
    # The name of the file from which `toolwharf apply` has last written it, or "".
    managed_by = models.CharField(max_length=MAX_FILE_NAME, blank=True, default="", editable=False)

    class Meta:
        abstract = True
