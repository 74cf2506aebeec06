"""Trying a mask on a text that its author has typed."""

import threading
from collections import Counter

from registry.masking.budgets import ThreadBudget, TooCostly
from registry.masking.mask import Mask
from registry.masking.masker import Masker

MAX_CHARACTERS = 100_000
QUEUE_SECONDS = 10

# A costly pattern keeps a core busy.
_one_at_a_time = threading.Lock()


def try_mask(mask: Mask, text: str) -> tuple[str, Counter[str]]:
    """Give the masked text, and how often it has each mark. Raises TooCostly."""
    if not _one_at_a_time.acquire(timeout=QUEUE_SECONDS):
        raise TooCostly("the portal is busy masking other texts, so try again in a moment")
    try:
        masker = Masker(mask, ThreadBudget())
        return masker.text(text), masker.marks
    finally:
        _one_at_a_time.release()
