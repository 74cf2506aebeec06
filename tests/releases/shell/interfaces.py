"""Prints the names by which other programs know this release. It uses only public paths."""

import hashlib
import inspect
import io
import json
import os
import pkgutil
import re
from contextlib import redirect_stdout
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.db.migrations.loader import MigrationLoader
from django.urls import get_resolver

from portal.__main__ import main
from portal.celery import app as celery_app

OWN_APPS = ("portal", "testbench", "gateway", "registry")
ENTRY_POINTS = (
    "portal.settings",
    "portal.asgi.application",
    "portal.celery.app",
    "portal.__main__.main",
)


def help_pages(*command):
    """The help of a command, and of those that it lists."""
    output = io.StringIO()
    with redirect_stdout(output):
        try:
            main([*command, "--help"])
        except SystemExit as end:
            if end.code:
                raise
    page = "\n".join(line.rstrip() for line in output.getvalue().splitlines()).strip("\n")
    pages = {" ".join(["toolwharf", *command]): page}
    listed = re.findall(r"^\W{2}([a-z][\w-]*) ", page.partition("Commands")[2], re.MULTILINE)
    for name in listed:
        pages |= help_pages(*command, name)
    return pages


def urls(patterns, prefix=""):
    for entry in patterns:
        if hasattr(entry, "url_patterns"):
            yield from urls(entry.url_patterns, f"{prefix}{entry.pattern}")
        else:
            # A client sees neither a parameter's name nor its converter's.
            yield re.sub(r"\(\?P<.*?\)|<.*?>", "{}", f"/{prefix}{entry.pattern}")


def migration_files():
    for (label, name), migration in MigrationLoader(None).disk_migrations.items():
        if label in OWN_APPS:
            yield f"{label}/migrations/{name}.py", Path(inspect.getfile(type(migration)))


def python_names():
    # A stored session names the backend that signed its user in.
    names = {*ENTRY_POINTS, *settings.AUTHENTICATION_BACKENDS}
    for model in apps.get_models():
        if model._meta.app_label in OWN_APPS:
            names.add(f"{model._meta.app_label}.models.{model.__name__}")
    for _, path in migration_files():
        names.update(re.findall(rf"\b(?:{'|'.join(OWN_APPS)})\.models\.[\w.]+", path.read_text()))
    for name in names:
        pkgutil.resolve_name(name)
    return names


# Wide enough for each option to have one line.
os.environ["COLUMNS"] = "160"
celery_app.loader.import_default_modules()
names = {
    "urls": set(urls(get_resolver().url_patterns)),
    "tasks": [name for name in celery_app.tasks if not name.startswith("celery.")],
    "app-labels": [
        config.label
        for config in apps.get_app_configs()
        if config.label in OWN_APPS or list(config.get_models())
    ],
    "python-names": python_names(),
    "migrations": [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {name}"
        for name, path in migration_files()
    ],
}
lists = {kind: sorted(found, key=lambda line: line.split()[-1]) for kind, found in names.items()}
print(json.dumps({"lists": lists, "help": help_pages()}))
