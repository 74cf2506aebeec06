"""What a mask would have replaced in recorded calls."""

from collections import Counter
from contextlib import suppress

from gateway.records.bodies import has_gap
from registry.lib import jsontext
from registry.masking.budgets import ThreadBudget, TooCostly
from registry.masking.masker import MAX_SAMPLES, Masker
from registry.masking.messages import mask_message
from registry.masking.stored import Walk
from registry.policies.published import PublishedPolicy


class PastMasking:
    def __init__(self, policy: PublishedPolicy) -> None:
        self._policy = policy
        self.marks = Counter[str]()
        # Some of the texts that it would have replaced, each with its mark.
        self.samples: dict[str, str] = {}
        self.too_costly = 0

    def finds_any(self, arguments: str, reply: str) -> bool | None:
        """Whether the mask finds anything. None if it finds nothing in an incomplete record."""
        policy = self._policy
        assert policy.mask
        masker = Masker(policy.mask, ThreadBudget())
        bodies: dict[str, tuple[str, Walk]] = {
            "arguments": (arguments, Masker.value),
            "results": (reply, mask_message),
        }
        is_whole = True
        for place, (text, walk) in bodies.items():
            if place not in policy.places and "records" not in policy.places:
                continue
            is_whole = is_whole and bool(text) and not has_gap(text)
            body = text
            with suppress(jsontext.InvalidJson):
                body = jsontext.parse(text)
            try:
                walk(masker, body)
            except TooCostly:
                self.too_costly += 1
                return True
        self.marks += masker.marks
        if len(self.samples) < MAX_SAMPLES:
            self.samples |= masker.samples
        if masker.marks:
            return True
        return False if is_whole else None
