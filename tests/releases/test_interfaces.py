"""A release's URLs, commands, tasks and Python names are all still there. Additions are fine."""

import json
import re

import pytest

from tests.releases.pinned import in_shell
from tests.support.databases import migrated_sqlite
from tests.support.portals import ForkedPortal


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interfaces")
    # Importing portal.asgi migrates, which is quickest on a database that has its tables.
    with ForkedPortal(folder, migrated_sqlite(folder / "data")) as portal:
        return json.loads(in_shell(portal, "interfaces.py"))


@pytest.mark.parametrize("kind", ["urls", "tasks", "app-labels", "python-names"])
def test_no_name_has_gone(release, current, kind):
    assert set(release.lines(kind)) - set(current["lists"][kind]) == set()


def test_no_released_migration_was_edited(release, current):
    assert set(release.lines("migrations")) - set(current["lists"]["migrations"]) == set()


def usage(pages):
    """Each command, and each of its flags with its default and its choices."""
    facts = set()
    for command, page in pages.items():
        facts.add(command)
        for flag, rest in re.findall(r"^[^\w-]*(--[\w-]+)(.*)", page, re.MULTILINE):
            choices = "|".join(re.findall(r"\w+(?:\|\w+)+", rest)).split("|")
            details = ["", *choices, *re.findall(r"\[default: .*?\]", rest)]
            if "[required]" not in rest:
                details.append("is optional")
            facts |= {f"{command} {flag} {detail}".strip() for detail in details}
    return facts


def test_no_command_or_flag_has_gone(release, current):
    text = (release.folder / "help.txt").read_text("utf-8")
    parts = re.split(r"^\$ (.*) --help$", text, flags=re.MULTILINE)
    pinned = usage(dict(zip(parts[1::2], parts[2::2], strict=True)))
    # Or a parser that finds nothing would pass.
    assert {"toolwharf serve --server daphne", "toolwharf edge --port [default: 8081]"} <= pinned
    assert pinned - usage(current["help"]) == set()
