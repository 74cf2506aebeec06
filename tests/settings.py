"""For tests that use Django in their own process."""

from portal.settings import *  # noqa: F403

# No worker listens: these tests run their jobs themselves.
CELERY_BROKER_URL = "memory://localhost"
CELERY_BROKER_TRANSPORT_OPTIONS = {}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
