"""Listings and search indexes are shared, and rebuilt only where a change touches them."""

import gc
import random
import weakref

import pytest

from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalogs, Target, build_catalog
from registry.directory.published import Selection
from registry.search import index
from tests.support.directories import Directories, bundle_of

SCOPES = "admin route:* route:r0 route:r1 route:r2 bundle:* bundle:b0 bundle:b1 tool:b2/x tool:*/y"
TARGETS = [Target(), *(Target("route", f"r{n}") for n in range(3)), Target("bundle", "b2")]


def random_caller(rng, *, may_have_ceiling=True):
    scopes = tuple(rng.sample(SCOPES.split(), rng.randint(0, 2)))
    viewed = frozenset(rng.sample(["route:r1", "bundle:b3"], rng.randint(0, 1)))
    has_ceiling = may_have_ceiling and rng.random() < 0.5
    ceilings = (random_caller(rng, may_have_ceiling=False),) if has_ceiling else ()
    return Caller("key:1", "k", scopes, viewed=viewed, ceilings=ceilings)


def change_at_random(rng, directories):
    bundles = list(directories.current.bundles.values())
    if not bundles or rng.random() < 0.4:
        directories.put_bundle(bundle_of(f"b{rng.randrange(4)}", *rng.sample("xyz", 2)))
        return
    selections = [
        rng.choice([bundle.whole, Selection(bundle, deny=("x",)), Selection(bundle, allow=())])
        for bundle in rng.sample(bundles, rng.randint(0, len(bundles)))
    ]
    names = rng.choice(["prefixed", "original"])
    key = f"r{rng.randrange(3)}"
    directories.put_route(key, *selections, names=names, is_anonymous=rng.random() < 0.3)


def shown(catalog):
    return catalog and (list(catalog.tools.exposed.items()), list(catalog.prompts.exposed))


def allowed_tools(directory, caller, target):
    """What the decision on each single tool says."""
    route = directory.routes.get(target.route_key)
    access = Access(caller, directory, route)
    selections = route.selections.values() if route else map(Selection, directory.bundles.values())
    return [
        (selection.bundle.id, tool.name)
        for selection in selections
        for tool in selection.bundle.tools
        if target.kind != "bundle" or selection.bundle.id == target.name
        if not selection.exclusion(tool.name)
        and access.may_see_tool(selection.bundle.id, tool.name)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_remembered_listing_shows_just_what_the_caller_may_see_now(seed):
    rng = random.Random(seed)
    directories = Directories()
    catalogs = Catalogs(lambda: directories.current)
    wanted = [(random_caller(rng), target) for _ in range(20) for target in TARGETS]
    for _ in range(40):
        change_at_random(rng, directories)
        for caller, target in rng.sample(wanted, 60):
            catalog = catalogs.get(caller, target)
            assert shown(catalog) == shown(build_catalog(directories.current, caller, target))
            if catalog:
                tools = [(t.bundle.id, t.item.name) for t in catalog.tools.exposed.values()]
                assert tools == allowed_tools(directories.current, caller, target)


@pytest.fixture
def directories():
    directories = Directories()
    for n in range(10):
        directories.put_bundle(bundle := bundle_of(f"b{n}", "x", "y"))
        directories.put_route(f"r{n}", bundle.whole)
    return directories


def key(number, *scopes):
    return Caller(f"key:{number}", f"k{number}", scopes)


def test_callers_with_equal_rights_share_one_listing_and_one_index(directories):
    catalogs = Catalogs(lambda: directories.current)
    indexes = index.Indexes()
    found = [catalogs.get(key(n, "route:*", f"suite:{n}"), Target()) for n in range(600)]
    assert len({catalog.listing for catalog in found}) == 1
    assert len({catalog.caller for catalog in found}) == 600
    found.append(catalogs.get(key(0, "admin"), Target()))
    assert len({indexes.of(catalog.tools) for catalog in found}) == 1


def test_a_change_rebuilds_only_what_it_touches(directories, monkeypatch):
    catalogs = Catalogs(lambda: directories.current)
    indexes = index.Indexes()
    callers = [*(key(n, f"route:r{n}") for n in range(10)), key(10, "route:*")]
    before = [catalogs.get(caller, Target()) for caller in callers]
    indexes.of(before[10].tools)
    counted, decided = [], []
    count_terms, decide = index.TermCounts, Access.visible_tools
    monkeypatch.setattr(index, "TermCounts", lambda d: counted.append(d) or count_terms(d))
    monkeypatch.setattr(Access, "visible_tools", lambda a, b: decided.append(b.id) or decide(a, b))

    directories.put_bundle(bundle_of("b3", "x", "z"))
    after = [catalogs.get(caller, Target()) for caller in callers]
    for catalog in after:
        indexes.of(catalog.tools)
    assert [n for n in range(11) if after[n].listing is not before[n].listing] == [3, 10]
    assert (decided, len(counted)) == (["b3", "b3"], 1)


def test_the_indexes_that_are_kept_are_bounded(directories, monkeypatch):
    monkeypatch.setattr(index, "MAX_INDEXED_TOOLS", 4)
    indexes = index.Indexes()
    tools = [build_catalog(directories.current, key(n, f"route:r{n}"), Target()) for n in range(3)]
    kept = [weakref.ref(indexes.of(catalog.tools)) for catalog in tools]
    assert [each() is not None for each in kept] == [False, True, True]


def test_a_catalog_keeps_no_old_directory_in_memory(directories):
    catalogs = Catalogs(lambda: directories.current)
    catalog = catalogs.get(key(1, "route:*"), Target())
    old = weakref.ref(directories.current)
    directories.put_route("new")
    catalogs.mark_outdated()
    gc.collect()
    assert (old(), catalog.is_current) == (None, False)
