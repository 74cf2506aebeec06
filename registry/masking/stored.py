"""Masking what is stored or logged. It never raises: a value that takes too long is withheld."""

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from registry.masking.budgets import ThreadBudget, TooCostly, with_second_try
from registry.masking.mask import WITHHELD, Mask
from registry.masking.masker import Masker
from registry.masking.messages import mask_message
from registry.secrets.redaction import Redactor

Walk = Callable[[Masker, Any], Any]

# One thread writes all callers' records. So a mask gets little time, and if that runs out, it is
# not tried again for a while.
SECONDS = 0.1
PAUSE_SECONDS = 60


def masked(value: Any, masks: Collection[Mask], walk: Walk = Masker.value) -> Any:
    for mask in masks:
        if time.monotonic() < mask.too_slow_for_records_until:
            return WITHHELD
        try:
            value = with_second_try(partial(_apply, mask, walk, value))
        except TooCostly:
            mask.too_slow_for_records_until = time.monotonic() + PAUSE_SECONDS
            return WITHHELD
    return value


def _apply(mask: Mask, walk: Walk, value: Any) -> Any:
    return walk(Masker(mask, ThreadBudget(SECONDS)), value)


def with_masks(redactor: Redactor, masks: Collection[Mask], *, of_reply: bool = False) -> Redactor:
    if not masks:
        return redactor
    return _MaskingRedactor(redactor, masks, mask_message if of_reply else Masker.value)


class _MaskingRedactor(Redactor):
    """Redacts, and then masks.

    In the other order, a mark inside a secret would keep the redactor from finding the rest of it.
    """

    def __init__(self, plain: Redactor, masks: Collection[Mask], walk: Walk) -> None:
        self._plain = plain
        self._masks = masks
        self._walk = walk

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    def may_change(self, json_text: str) -> bool:
        return self._plain.may_change(json_text) or any(
            mask.may_change(json_text) for mask in self._masks
        )

    def text(self, text: str) -> str:
        return str(masked(self._plain.text(text), self._masks))

    def for_pages(self, value: Any) -> Any:
        return masked(self._plain.for_pages(value), self._masks, self._walk)

    def record(self, value: Any) -> Any:
        return masked(self._plain.record(value), self._masks, self._walk)
