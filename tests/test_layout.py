"""The rules of docs/architecture.md that import-linter cannot state."""

import ast
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions

import grimp
import pytest

from tests.support.portals import ROOT

APPS = ("portal", "testbench", "gateway", "registry")
# Django's usual modules, and the public paths of docs/upgrading.md.
EXPECTED_MODULES = {"__init__", "apps", "admin", "models", "tasks", "urls"}
EXPECTED_MODULES |= {"settings", "asgi", "celery", "__main__"}
# The benchmark installs its contenders into environments of their own.
INSTALLED_ELSEWHERE = {"fastmcp", "fastmcp_tasks"}


def normalized(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph(*APPS, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    # This raises a CycleError that names the circle.
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("registry.models") < order.index("portal.urls")


@pytest.mark.parametrize("app", APPS)
def test_an_app_has_at_most_four_loose_modules(app):
    loose = {path.stem for path in (ROOT / app).glob("*.py")} - EXPECTED_MODULES
    assert len(loose) <= 4, loose


def test_each_module_says_what_it_is_for():
    paths = [path for app in APPS for path in (ROOT / app).rglob("*.py")]
    silent = [
        str(path.relative_to(ROOT))
        for path in paths
        if "migrations" not in path.parts and not ast.get_docstring(ast.parse(path.read_text()))
    ]
    assert silent == []


@pytest.mark.parametrize(
    ("packages", "extras"), [(APPS, []), (["scripts"], ["stack"]), (["tests"], ["dev"])]
)
def test_each_imported_package_is_declared(packages, extras):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = set(map(normalized, project["dependencies"]))
    for extra in extras:
        declared |= set(map(normalized, project["optional-dependencies"][extra]))
    graph = grimp.build_graph(*packages, include_external_packages=True, cache_dir=None)
    imported = {name.partition(".")[0] for name in graph.modules}
    imported -= {*APPS, "scripts", "tests", *sys.stdlib_module_names, *INSTALLED_ELSEWHERE}
    providers = packages_distributions()
    undeclared = [
        name for name in imported if declared.isdisjoint(map(normalized, providers.get(name, [])))
    ]
    assert undeclared == []
