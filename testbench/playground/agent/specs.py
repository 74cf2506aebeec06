"""A provider and a model as plain values, with the key in the clear."""

from dataclasses import dataclass, field
from functools import cached_property

from registry.lib import addresses
from registry.secrets.redaction import Redactor


class ProviderFailure(Exception):
    def __init__(self, message: str, *, has_timed_out: bool = False) -> None:
        super().__init__(message)
        self.has_timed_out = has_timed_out


@dataclass(frozen=True, repr=False)
class ProviderSpec:
    name: str
    url: str
    key: str = ""
    # The longest that it may stay silent.
    seconds: float = 120

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor({self.key, *addresses.secrets_in(self.url)})


@dataclass(frozen=True)
class ModelSpec:
    provider: ProviderSpec
    name: str
    # For a million tokens.
    input_price: float | None = None
    output_price: float | None = None
    # The options that it is known to reject. More are added as they are found.
    rejected: set[str] = field(default_factory=set)

    @property
    def label(self) -> str:
        return f"{self.provider.name}/{self.name}"

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        if self.input_price is None and self.output_price is None:
            return None
        return (
            input_tokens * (self.input_price or 0) + output_tokens * (self.output_price or 0)
        ) / 1e6
