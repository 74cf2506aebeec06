"""The names under which tools are exposed."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.catalog.names import assign_names, is_legal, wanted_name


@pytest.mark.parametrize(
    ("prefix", "name", "expected"),
    [
        ("", "git.log", "b__git_log"),
        ("business.", "business.order_status", "business__order_status"),
        ("business", "business.order_status", "business__order_status"),
        ("gh", "list", "gh__list"),
        ("git", "github_search", "git__github_search"),
        ("", "날씨", "b____"),
    ],
)
def test_wanted_names(prefix, name, expected):
    assert wanted_name("b", prefix, name) == expected


def test_a_long_name_ends_in_a_hash():
    name = "x" * 70
    digest = hashlib.sha256(f"b/{name}".encode()).hexdigest()[:8]
    assert assign_names("b", "", [name], set()) == {name: f"b__{'x' * 52}_{digest}"}


@given(st.lists(st.text("a._é" + "b" * 2, min_size=1, max_size=70), unique=True), st.randoms())
def test_names_are_legal_distinct_and_independent_of_order(names, random):
    assigned = assign_names("b", "", names, {"b__a"})
    assert all(map(is_legal, assigned.values()))
    assert len({"b__a", *assigned.values()}) == len(names) + 1
    random.shuffle(names)
    assert assign_names("b", "", names, {"b__a"}) == assigned
