"""Making arguments as small as they can be while they still cause a fault.

Hypothesis can shrink only what it has generated, and may take thousands of calls for that. Here a
call may cost a restart or a time-out, so each size is found by doubling and then halving.
"""

import math
from collections.abc import Awaitable, Callable
from typing import Any

from registry.lib.jsontext import canonical

# Whether the fault is still there, with this value in place of the one that is being shrunk.
Fails = Callable[[Any], Awaitable[bool]]

# In a text, list or object with more parts than this, single parts are not shrunk or dropped.
MAX_PARTS = 24


async def shrink(value: Any, fails: Fails) -> Any:
    if isinstance(value, dict):
        return await _shrink_object(value, fails)
    if isinstance(value, list):
        return await _shrink_list(value, fails)
    if isinstance(value, str):
        return await _shrink_text(value, fails)
    if isinstance(value, bool):
        return False if value and await fails(False) else value
    if isinstance(value, int):
        return await _shrink_integer(value, fails)
    return await _shrink_float(value, fails) if isinstance(value, float) else value


async def _least(high: int, fails: Callable[[int], Awaitable[bool]]) -> int:
    """Find the least number that fails, given that `high` does."""
    low, probe = -1, 0
    while probe < high and not await fails(probe):
        low, probe = probe, max(1, 2 * probe)
    high = min(high, probe)
    while high - low > 1:
        middle = (low + high) // 2
        if await fails(middle):
            high = middle
        else:
            low = middle
    return high


async def _shrink_integer(value: int, fails: Fails) -> int:
    sign = -1 if value < 0 and not await fails(-value) else 1
    return sign * await _least(abs(value), lambda size: fails(sign * size))


async def _shrink_float(value: float, fails: Fails) -> float:
    if abs(value) < 2**63:
        for whole in dict.fromkeys([math.floor(value), math.ceil(value)]):
            if await fails(whole):
                return await _shrink_integer(whole, fails)
        for simpler in (0.5, *(round(value, digits) for digits in range(1, 4))):
            if await fails(simpler):
                return simpler
        return value

    def power(exponent: int) -> float:
        return math.copysign(10.0**exponent, value)

    exponent = math.floor(math.log10(abs(value)))
    if not await fails(power(exponent)):
        return value
    least = power(await _least(exponent, lambda each: fails(power(each))))
    return await _shrink_float(least, fails) if abs(least) < 2**63 else least


async def _shorten(value: Any, fails: Fails) -> Any:
    """Take the end off a text or a list, then its start, and then single parts."""
    start = value[: await _least(len(value), lambda size: fails(value[:size]))]
    end = len(start)
    kept = start[end - await _least(end, lambda size: fails(start[end - size :])) :]
    for position in reversed(range(len(kept) if len(kept) <= MAX_PARTS else 0)):
        if await fails(shorter := kept[:position] + kept[position + 1 :]):
            kept = shorter
    return kept


async def _shrink_text(value: str, fails: Fails) -> str:
    text: str = await _shorten(value, fails)
    if await fails("a" * len(text)):
        return "a" * len(text)
    for position in range(len(text) if len(text) <= MAX_PARTS else 0):
        if await fails(plainer := f"{text[:position]}a{text[position + 1 :]}"):
            text = plainer
    return text


async def _shrink_list(value: list[Any], fails: Fails) -> Any:
    items = await _shorten(value, fails)
    return await _shrink_parts(items, list(range(len(items))), fails)


async def _shrink_object(value: dict[str, Any], fails: Fails) -> Any:
    for name in list(value):
        if await fails(without := {key: value[key] for key in value if key != name}):
            value = without
    return await _shrink_parts(value, list(value), fails)


async def _shrink_parts(whole: Any, keys: list[Any], fails: Fails) -> Any:
    """Equal parts shrink together first, since the fault may be that they are equal."""
    by_value: dict[str, list[Any]] = {}
    for key in keys:
        by_value.setdefault(canonical(whole[key]), []).append(key)
    groups = [group for group in by_value.values() if len(group) > 1]
    singles = [[key] for key in keys] if len(keys) <= MAX_PARTS else []
    for group in groups + singles:
        whole = await _shrink_together(whole, group, fails)
    return whole


async def _shrink_together(whole: Any, keys: list[Any], fails: Fails) -> Any:
    def with_part(part: Any) -> Any:
        changed = whole.copy()
        for key in keys:
            changed[key] = part
        return changed

    return with_part(await shrink(whole[keys[0]], lambda part: fails(with_part(part))))
