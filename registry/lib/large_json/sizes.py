"""Estimating the memory that parsed JSON takes, without walking all of it."""

from itertools import islice
from typing import Any

from registry.lib.large_json.packed import PackedCollection, PackedText

# How many of a body's values are looked at.
SAMPLED_VALUES = 256
# Roughly what Python needs for a value, beside the characters of a string.
BYTES_PER_VALUE = 50


def estimated_bytes(value: Any, samples: int = SAMPLED_VALUES) -> int:
    """Estimate the memory that parsed JSON takes. A long list is judged by its first members."""
    if isinstance(value, (str, bytes)):
        return BYTES_PER_VALUE + len(value)
    if not isinstance(value, (dict, list, tuple)):
        return _packed_bytes(value, samples)
    if not value:
        return BYTES_PER_VALUE
    looked_at = min(len(value), samples)
    total = 0
    for member in islice(value.values() if isinstance(value, dict) else value, looked_at):
        total += estimated_bytes(member, samples // looked_at)
    return BYTES_PER_VALUE + total * len(value) // looked_at


def _packed_bytes(value: Any, samples: int) -> int:
    if type(value) is PackedText:
        return value.characters
    if type(value) is PackedCollection:
        return estimated_bytes(value.parts, samples)
    return BYTES_PER_VALUE
