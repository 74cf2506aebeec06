"""Django's settings, derived from the environment variables of docs/settings.md."""

import os
import sys
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
from csp.constants import NONE, SELF

from portal.config import read_config
from portal.config.network import DEFAULT_URL
from portal.config.storage import SQLITE_FILE
from registry.lib import limits
from registry.protocol import IDENTITY

django_stubs_ext.monkeypatch()

_config = read_config(os.environ)
_package = Path(__file__).parent

DATA_DIR = _config.data_dir
IS_EMBEDDED = not _config.database
IS_LOCAL = not _config.public_url
# A local `serve` replaces this with the address that it binds.
PUBLIC_URL = _config.public_url or DEFAULT_URL
REDIS_URL = _config.redis_url
ADDRESS_POLICY = _config.address_policy
STDIO_POLICY = _config.stdio_policy
SECRET_FOLDERS = _config.secret_folders
EMBEDDINGS = _config.embeddings
REPLICA_ADDRESS = _config.replica_address
TRUSTED_PROXIES = _config.trusted_proxies
ALLOWED_ORIGINS = _config.allowed_origins
MCP_REGISTRIES = _config.mcp_registries
LOGS_AS_JSON = _config.log_format == "json"
# From which level the live log is printed too. Empty for not at all.
_default_log_level = "info" if LOGS_AS_JSON else ""
LIVE_LOG_LEVEL = (_config.log_level or _default_log_level).upper()
EXPORTS_TRACES = bool(
    os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
)

SECRET_KEY = _config.secret_key
SECRET_KEY_FALLBACKS = _config.old_secret_keys
# portal.server.middleware checks Host and Origin, for Django and the MCP endpoint alike.
ALLOWED_HOSTS = ["*"]

_public = urlsplit(PUBLIC_URL)
FORCE_SCRIPT_NAME = _public.path or None
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = _public.path or "/"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
# portal.server.middleware treats each request as one to the public URL, so none is redirected.
SECURE_SSL_REDIRECT = _public.scheme == "https"
SECURE_HSTS_SECONDS = 365 * 86_400 if SECURE_SSL_REDIRECT else 0
SILENCED_SYSTEM_CHECKS = [
    # HSTS for subdomains, and its preloading, are decisions for the domain's owner.
    "security.W005",
    "security.W021",
    # Native clients redirect to http on loopback. portal.oauth.redirects refuses it elsewhere.
    "oauth2_provider.W008",
]

INSTALLED_APPS = [
    "portal.apps.PortalConfig",
    "portal.apps.PortalAdminConfig",
    "testbench",
    "gateway",
    "registry",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "oauth2_provider",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
# Importing daphne installs Twisted's reactor, which only runserver wants done for it.
if "runserver" in sys.argv:
    INSTALLED_APPS.insert(0, "daphne")

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "portal.oauth.popups.KeepOpener",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "portal.forms.once_only.OnceOnly",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "portal.forms.held_forms.HoldForms",
    "portal.forms.action_urls.LeaveActionUrls",
]
CSRF_FAILURE_VIEW = "portal.forms.held_forms.csrf_failure"
ROOT_URLCONF = "portal.urls"
ASGI_APPLICATION = "portal.asgi.application"

# A wheel has the templates inside the package. A checkout has them at its top.
_templates = _package / "shipped_templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates if _templates.is_dir() else _package.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"

# Served from the installed packages, so there is no collectstatic step.
STATIC_URL = f"{_public.path}/static/"
WHITENOISE_USE_FINDERS = True
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "media-src": [SELF, "data:"],
        "object-src": [NONE],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
    }
}

_sqlite = {
    "ENGINE": "portal.server.sqlite",
    "NAME": DATA_DIR / SQLITE_FILE,
    "OPTIONS": {
        # A transaction that starts by reading could not wait for the write lock.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA synchronous=NORMAL",
    },
}
_postgresql: dict[str, Any] = {
    **_config.database,
    "CONN_HEALTH_CHECKS": True,
    "OPTIONS": {
        "connect_timeout": 5,
        **_config.database.get("OPTIONS", {}),
        # Under ASGI each request has a thread, and would otherwise open its own connection.
        "pool": {"min_size": 2, "max_size": 24, "timeout": 10},
    },
}
DATABASES = {"default": _sqlite if IS_EMBEDDED else _postgresql}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.REQUEST_BYTES
# Each endpoint mapping is two fields of the bundle's form.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2 * limits.TOOLS_PER_BUNDLE + 1000
DATA_UPLOAD_MAX_NUMBER_FILES = limits.TOOLS_PER_BUNDLE

# An embedded portal needs no broker. It finds the jobs that a command queues in the database.
CELERY_BROKER_URL = REDIS_URL or "memory://localhost"
# Portals with different databases can share one Redis.
REDIS_PREFIX = f"toolwharf:{_config.database.get('NAME')}:"
_redis_options = {"global_keyprefix": REDIS_PREFIX, "socket_connect_timeout": 2, "max_retries": 0}
CELERY_BROKER_TRANSPORT_OPTIONS = {} if IS_EMBEDDED else _redis_options
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
# Under its prefork pool, Celery would close the database's whole pool after each task, while jobs
# still use it. portal.celery gives back only the task's own connection.
CELERY_DB_REUSE_MAX = sys.maxsize
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False

_redis_layer = {
    "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
    "CONFIG": {"hosts": [REDIS_URL], "prefix": REDIS_PREFIX},
}
# The embedded mode is one process, so it needs no channel layer.
CHANNEL_LAYERS = {} if IS_EMBEDDED else {"default": _redis_layer}

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

OIDC = _config.oidc
ACCOUNT_ADAPTER = "portal.signin.oidc.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
# An address proves nothing here, so it neither links two accounts nor keeps one out.
ACCOUNT_UNIQUE_EMAIL = False
SOCIALACCOUNT_ADAPTER = "portal.signin.oidc.SocialAdapter"
SOCIALACCOUNT_REQUESTS_TIMEOUT = 10

OAUTH2_PROVIDER = {
    "OAUTH2_VALIDATOR_CLASS": "portal.oauth.validator.Validator",
    "OIDC_ISS_ENDPOINT": _config.public_url,
    "SCOPES": {"mcp": "Use MCP tools"},
    "ACCESS_TOKEN_EXPIRE_SECONDS": 3600,
    # Counted from the last refresh.
    "REFRESH_TOKEN_EXPIRE_SECONDS": 30 * 86_400,
    "REFRESH_TOKEN_REUSE_PROTECTION": True,
    "ALLOWED_REDIRECT_URI_SCHEMES": _config.redirect_schemes,
    "ALLOW_LOCALHOST_LOOPBACK": True,
    "OAUTH2_RESPONSE_TYPES_SUPPORTED": ["code"],
    "OAUTH2_GRANT_TYPES_SUPPORTED": ["authorization_code", "refresh_token"],
    "OAUTH2_TOKEN_ENDPOINT_AUTH_METHODS_SUPPORTED": [
        "none",
        "client_secret_post",
        "client_secret_basic",
    ],
    "DCR_ENABLED": True,
    "DCR_REGISTRATION_PERMISSION_CLASSES": ["oauth2_provider.dcr.AllowAllDCRPermission"],
    "CIMD_ENABLED": True,
    "CIMD_METADATA_FETCHER": "portal.oauth.client_documents.DocumentFetcher",
    "CIMD_REGISTRATION_PERMISSION_CLASSES": ["portal.oauth.client_documents.OnlyAtConsent"],
    "COMPLIANT_BCP_RFC9700_IMPLICIT_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PASSWORD_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PKCE_METHOD": True,
    "COMPLIANT_BCP_RFC9700_PKCE_REQUIRED": True,
    "COMPLIANT_BCP_RFC9700_REFRESH_TOKEN": True,
    "COMPLIANT_BCP_RFC9700_ACCESS_TOKEN_TRANSPORT": True,
    "COMPLIANT_BCP_RFC9700_AUTHZ_RESPONSE_ISS": True,
    "COMPLIANT_BCP_RFC9700_TOKEN_STORAGE": True,
}

USE_I18N = False
TIME_ZONE = "UTC"
FORMAT_MODULE_PATH = "portal.formats"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["registry.api.permissions.CallerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["registry.api.permissions.AdminOnly"],
    "DEFAULT_PARSER_CLASSES": ["registry.api.formats.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["registry.api.formats.JsonRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "registry.api.formats.AlwaysJson",
    "DEFAULT_SCHEMA_CLASS": "registry.api.schema.Schema",
    "URL_FORMAT_OVERRIDE": None,
    "EXCEPTION_HANDLER": "registry.api.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Toolwharf",
    "DESCRIPTION": "Send a key as `Authorization: Bearer KEY`. Errors are RFC 9457 documents.",
    "VERSION": IDENTITY["version"],
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["registry.api.permissions.AnyCaller"],
    "SCHEMA_PATH_PREFIX": "/api(/portal)?",
    "COMPONENT_SPLIT_REQUEST": True,
    "PREPROCESSING_HOOKS": ["registry.api.schema.without_trailing_slashes"],
    "POSTPROCESSING_HOOKS": [],
}

_formatter = "JsonFormatter" if LOGS_AS_JSON else "RedactingFormatter"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "redacting": {
            "class": f"portal.server.process_log.{_formatter}",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "redacting"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # It would log a traceback each second for as long as Redis is down.
        "channels_redis": {"level": "CRITICAL"},
        "toolwharf": {"level": "INFO"},
        # Refusals are in the live log too, so they would be printed twice.
        "toolwharf.refusals": {"level": "ERROR" if LIVE_LOG_LEVEL else "WARNING"},
        "django": {"handlers": [], "level": "ERROR"},
    },
}
