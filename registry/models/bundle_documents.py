"""The OpenAPI documents that were uploaded as files."""

from django.db import models

from registry.models.fields import EncryptedTextField


class BundleDocument(models.Model):
    """A bundle's uploaded document. It has its own table, so that bundles are quick to read."""

    bundle = models.OneToOneField("Bundle", models.CASCADE, primary_key=True, related_name="+")
    # Compressed JSON. It is encrypted, since examples in internal documents may hold real keys.
    packed = EncryptedTextField()

    def __str__(self) -> str:
        return f"The document of bundle {self.pk}"
