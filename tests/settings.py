"""For tests that use Django in their own process."""

import secrets

from portal.settings import *  # noqa: F403
from portal.settings import DATA_DIR, DATABASES, IS_EMBEDDED

# A file, not memory, since the portal's threads each open their own connection.
_name = DATA_DIR / "test.sqlite3" if IS_EMBEDDED else f"toolwharf_test_{secrets.token_hex(4)}"
DATABASES["default"]["TEST"] = {"NAME": str(_name)}

# No worker listens: these tests run their jobs themselves.
CELERY_BROKER_URL = "memory://localhost"
CELERY_BROKER_TRANSPORT_OPTIONS = {}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
