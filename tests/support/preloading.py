"""Sets Django up in a fork server, which is most of what a portal's start would cost.

Each fork reads the settings anew. It keeps only what the imports have made of them, so
`commands.py` uses this server only for a command whose settings would give the same.
"""

import importlib
import sys

import django
from django.conf import settings
from django.db import connections
from django.db.migrations.loader import MigrationLoader
from django.template import engines
from django.urls import get_resolver
from django.utils.functional import empty

from portal.server.startup import choose_settings
from tests.support.commands import ROOT

MODULES = ["portal.server.serve", "portal.tasks"]
# What imports may read: settings that are constant, or follow from the mode or IMPORT_VARIABLES.
# Each fork reads DATABASES and LOGGING again.
SHARED_SETTINGS = """
    ACCOUNT_UNIQUE_EMAIL DATABASES DEFAULT_AUTO_FIELD EMBEDDINGS FORCE_SCRIPT_NAME INSTALLED_APPS
    LOGGING MIDDLEWARE OAUTH2_PROVIDER OIDC REST_FRAMEWORK ROOT_URLCONF SPECTACULAR_SETTINGS
    TEMPLATES USE_I18N
""".split()  # noqa: SIM905


def load_django():
    choose_settings()
    django.setup()
    for name in MODULES:
        importlib.import_module(name)
    MigrationLoader(connection=None)
    # Reversing a URL imports every view, and compiles every pattern.
    get_resolver().reverse("home")
    for path in (ROOT / "templates").rglob("*.html"):
        engines["django"].get_template(str(path.relative_to(ROOT / "templates")))
    # Django remembers each setting that was read.
    read = vars(settings).keys() & vars(sys.modules["portal.settings"]).keys()
    unexpected = read.difference(SHARED_SETTINGS)
    assert not unexpected, f"An import reads {unexpected}, which every fork would then share."
    forget_settings()


def forget_settings():
    del sys.modules["portal.settings"]
    settings._wrapped = empty
    del connections["default"]
    del connections.settings
    connections.__init__()
