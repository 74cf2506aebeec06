"""Providers and models as the agent loop sees them: plain values, with the key decrypted."""

from dataclasses import dataclass, field
from functools import cached_property

from registry.lib import addresses
from registry.secrets.redaction import Redactor


class ProviderFailure(Exception):
    """A provider gave no usable reply. The message is for the user."""

    def __init__(self, message: str, *, has_timed_out: bool = False) -> None:
        super().__init__(message)
        self.has_timed_out = has_timed_out


@dataclass(frozen=True, repr=False)
class ProviderSpec:
    name: str
    url: str
    key: str = ""
    # The time-out: the longest that it may stay silent.
    seconds: float = 120

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor({self.key, *addresses.secrets_in(self.url)})


@dataclass(frozen=True)
class ModelSpec:
    provider: ProviderSpec
    name: str
    # In dollars for a million tokens.
    input_price: float | None = None
    output_price: float | None = None
    # The options that it is known to reject. More are added as they are found.
    rejected: set[str] = field(default_factory=set)

    @property
    def label(self) -> str:
        return f"{self.provider.name}/{self.name}"

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """Return the cost in dollars, or None if the model has no prices."""
        if self.input_price is None and self.output_price is None:
            return None
        input_cost = input_tokens * (self.input_price or 0)
        output_cost = output_tokens * (self.output_price or 0)
        return (input_cost + output_cost) / 1_000_000
