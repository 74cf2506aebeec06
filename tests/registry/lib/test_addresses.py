"""Masking the secrets in a URL."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.lib import addresses


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://u:pw@h:1/p?a=1&b=&c", "http://u:********@h:1/p?a=********&b=&c"),
        ("https://token@h/", "https://********@h/"),
        ("/path?k=1&k=2", "/path?k=********&k=********"),
        ("http://h/?raw&BARETOKEN123", "http://h/?raw&********"),
        ("http://h/plain", "http://h/plain"),
    ],
)
def test_it_masks_passwords_and_query_values(url, expected):
    assert addresses.masked(url) == expected


words = st.text("abc%20+-", min_size=1, max_size=5)


@given(words, st.lists(st.tuples(st.sampled_from("kq"), words), min_size=1))
def test_unmasking_restores_the_url(password, pairs):
    url = f"http://u:{password}@h/p?" + "&".join(f"{name}={value}" for name, value in pairs)
    assert addresses.unmasked(addresses.masked(url), url) == url
