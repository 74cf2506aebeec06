"""The directory loads by increments, takes no lock, and misses no change."""

import json
import random
import secrets
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from celery import current_app
from django.contrib.auth.models import User
from django.db import OperationalError, connection, transaction
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, RefreshToken

from registry.changes.publishing import Candidate, publish_or_hold
from registry.directory import caller_loading, loading
from registry.directory.loading import Loader
from registry.directory.published import hash_key
from registry.models import (
    AppKey,
    Bundle,
    DirectoryChange,
    Membership,
    PortalSettings,
    PortalState,
    Route,
    RouteBundle,
    Team,
)
from registry.sources.base import Contents
from tests.servers.scripted import tool
from tests.support.waiting import WAIT_SECONDS


@pytest.fixture(autouse=True)
def no_jobs(database, monkeypatch):
    monkeypatch.setattr(current_app, "send_task", lambda *message, **options: None)


def publish(bundle, *names):
    candidate = Candidate(bundle, Contents(tools=[tool(name) for name in names]))
    with transaction.atomic():
        publish_or_hold(bundle, candidate, tests_again=False)


def new_bundle(bundle_id):
    bundle = Bundle.objects.create(bundle_id=bundle_id, kind="mcp", url="http://127.0.0.1:1/mcp")
    publish(bundle, "a", "b")
    return bundle


@transaction.atomic
def new_token(user):
    client, _ = Application.objects.get_or_create(client_id="c", defaults={"client_secret": ""})
    grant = {"user": user, "application": client, "resource": ["http://127.0.0.1/mcp"]}
    expires = timezone.now() + timedelta(hours=1)
    token = AccessToken.objects.create(token=secrets.token_hex(), expires=expires, **grant)
    RefreshToken.objects.create(
        token=secrets.token_hex(), access_token=token, token_family=uuid.uuid4(), **grant
    )


def contents_of(directory):
    bundles = [
        (bundle.spec, bundle.title, [(item.exposed_name, item.definition) for item in bundle.tools])
        for bundle in directory.bundles.values()
    ]
    routes = [
        (key, route.is_anonymous, [(name, s.deny) for name, s in route.selections.items()])
        for key, route in directory.routes.items()
    ]
    for route in directory.routes.values():
        assert all(s.bundle is directory.bundles[name] for name, s in route.selections.items())
    documents = {key: document.body for key, document in directory.documents.items()}
    callers = directory.teams, directory.callers, directory.keys, directory.tokens
    return bundles, routes, documents, callers, directory.redactor.secrets


def edit(row, **fields):
    for name, value in fields.items():
        setattr(row, name, value)
    row.save()


def random_changes(rng):
    def name():
        return f"n{rng.getrandbits(32)}"

    def some(model):
        return rng.choice(list(model.objects.order_by("pk")))

    def maybe(model):
        return rng.choice([some(model), None])

    def move_membership():
        member = some(Membership)
        edit(member, user=User.objects.create(username=name()))

    additions = [
        lambda: new_bundle(name()),
        lambda: Route.objects.create(route_key=name()),
        lambda: Team.objects.create(name=name()),
        lambda: User.objects.create(username=name()),
        lambda: RouteBundle.objects.get_or_create(route=some(Route), bundle=some(Bundle)),
        lambda: Membership.objects.get_or_create(team=some(Team), user=some(User)),
        lambda: AppKey(name=name(), team=maybe(Team), owner=maybe(User)).issue(),
        lambda: new_token(some(User)),
        lambda: some(Team).routes.add(some(Route)),
        lambda: some(Team).bundles.add(some(Bundle)),
    ]
    edits = [
        lambda: publish(some(Bundle), "a", name()),
        lambda: edit(some(Bundle), display_name=name(), api_key=name()),
        lambda: edit(some(Bundle), enabled=rng.random() < 0.6),
        lambda: edit(some(Bundle), team=maybe(Team)),
        lambda: edit(some(Route), anonymous=rng.random() < 0.5),
        lambda: edit(some(RouteBundle), deny=[rng.choice("ab")]),
        lambda: edit(some(Team), name=name()),
        lambda: edit(some(User), is_active=rng.random() < 0.6, is_superuser=rng.random() < 0.3),
        lambda: edit(some(Membership), role=rng.choice(["viewer", "maintainer"])),
        lambda: edit(PortalSettings.current(), call_timeout_seconds=rng.randint(1, 9)),
        lambda: some(Team).routes.clear(),
        lambda: some(AppKey).rotate(60),
        lambda: RefreshToken.revoke_family(some(RefreshToken).token_family),
        move_membership,
    ]
    deleted = (Bundle, Route, RouteBundle, User, Membership, AppKey, Application)
    deletions = [lambda model=model: some(model).delete() for model in deleted]
    deletions.append(lambda: rng.choice(Team.objects.filter(own_bundles=None)).delete())
    yield from additions * 3
    for _ in range(3):
        changes = additions + edits + deletions
        rng.shuffle(changes)
        yield from changes


@pytest.mark.slow
def test_loading_each_change_gives_what_loading_everything_does():
    loader = Loader()
    earlier = loader.load()
    for change in random_changes(random.Random(1)):
        try:
            change()
        except IndexError:
            continue  # There is no row of that kind at the moment.
        directory = loader.load()
        assert contents_of(directory) == contents_of(Loader().load())
        if directory.changed_callers is not None:
            ids = directory.callers.keys() | earlier.callers.keys()
            changed = {id for id in ids if directory.callers.get(id) != earlier.callers.get(id)}
            assert changed <= directory.changed_callers
        earlier = directory


@contextmanager
def counting(monkeypatch, module, name):
    calls = []
    original = getattr(module, name)
    with monkeypatch.context() as patch:
        patch.setattr(module, name, lambda *a, **k: calls.append(a) or original(*a, **k))
        yield calls


@pytest.mark.once
def test_a_new_token_or_key_loads_only_its_own_callers(monkeypatch):
    new_bundle("shop")
    team = Team.objects.create(name="all")
    users = User.objects.bulk_create(User(username=f"u{n}") for n in range(1000))
    Membership.objects.bulk_create(Membership(team=team, user=user) for user in users)
    AppKey.objects.bulk_create(AppKey(name="k", owner=user, hash=user.pk) for user in users)
    loader = Loader()
    before = loader.load()
    with counting(monkeypatch, caller_loading, "Caller") as made:
        new_token(users[0])
        AppKey(name="new").issue()
        after = loader.load()
    assert sorted(arguments[0].partition(":")[0] for arguments in made) == [
        "key",
        "key",
        "token",
        "user",
    ]
    assert len(after.changed_callers) == 4
    assert len(after.callers) == len(before.callers) + 2
    assert (after.bundles is before.bundles, after.routes is before.routes) == (True, True)


@pytest.mark.once
def test_an_edit_loads_only_its_own_bundle(monkeypatch, django_assert_max_num_queries):
    bundles = [new_bundle(f"b{n}") for n in range(5)]
    for bundle in bundles:
        RouteBundle.objects.create(route=Route.objects.create(route_key=bundle), bundle=bundle)
    loader = Loader()
    loader.load()
    before = loader.load()
    edit(bundles[0], display_name="Renamed")
    with counting(monkeypatch, loading, "as_served") as read, django_assert_max_num_queries(10):
        after = loader.load()
    assert [row.bundle_id for row, *_ in read] == ["b0"]
    assert [key for key, route in after.routes.items() if route is not before.routes[key]] == ["b0"]
    assert after.documents["b0"] is before.documents["b0"]
    assert after.changed_callers == set()


def test_two_processes_give_a_changed_document_one_new_revision(monkeypatch):
    bundle = new_bundle("shop")
    RouteBundle.objects.create(route=Route.objects.create(route_key="r"), bundle=bundle)
    first, second = Loader(), Loader()
    assert [each.load().documents["r"].revision for each in (first, second)] == [1, 1]
    publish(bundle, "c")
    store = second._routes.store_revisions

    def store_after_the_other():
        first.load()
        return store()

    monkeypatch.setattr(second._routes, "store_revisions", store_after_the_other)
    document = second.load().documents["r"]
    assert document == first.load().documents["r"]
    assert (json.loads(document.body)["revision"], Route.objects.get().revision) == (2, 2)


@contextmanager
def open_transaction(act):
    """Keeps another connection's transaction open, after it has done this."""
    has_acted, may_commit = threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            act()
            has_acted.set()
            may_commit.wait(WAIT_SECONDS)
        connection.close()

    with ThreadPoolExecutor() as pool:
        holding = pool.submit(hold)
        assert has_acted.wait(WAIT_SECONDS)
        try:
            yield
            assert not holding.done(), "The block has waited for the transaction."
        finally:
            may_commit.set()
        holding.result()


def test_a_load_waits_for_no_writer():
    loader = Loader()
    loader.load()
    secret = AppKey(name="new").issue()
    with open_transaction(PortalState.lock):
        assert loader.load().caller_for(hash_key(secret))


@pytest.mark.production
def test_keys_users_and_tokens_change_while_the_portals_lock_is_held():
    user = User.objects.create(username="u")
    with open_transaction(PortalState.lock):
        AppKey(name="new", owner=user).issue()
        new_token(user)
        assert len(Loader().load().callers) == 3
        edit(user, is_active=False)
        assert Loader().load().callers == {}


@pytest.mark.production
def test_a_change_that_commits_after_a_later_one_is_not_missed():
    secret = AppKey(name="old").issue()
    loader = Loader()
    with open_transaction(lambda: AppKey.objects.all().delete()):
        AppKey(name="later").issue()
        assert loader.load().caller_for(hash_key(secret))
        assert not loader.is_behind()
    assert loader.is_behind()
    assert loader.load().caller_for(hash_key(secret)) is None


@pytest.mark.once
def test_a_process_that_has_slept_past_the_logs_clean_up_loads_everything(monkeypatch):
    loader = Loader()
    loader.load()
    secret = AppKey(name="new").issue()
    DirectoryChange.objects.all().delete()
    assert not loader.is_behind()
    monkeypatch.setattr(loading, "CHANGES_KEPT", timedelta(0))
    assert loader.is_behind()
    assert loader.load().caller_for(hash_key(secret))


@pytest.mark.once
def test_a_database_that_stays_down_never_counts_as_answering(database):
    def refuse(*arguments):
        raise OperationalError("The database is down.")

    loader = Loader()
    loader.load()
    with connection.execute_wrapper(refuse):
        for _ in range(2):
            with pytest.raises(OperationalError):
                loader.is_behind()
    assert loader.is_behind()
