"""Providers and models as the agent loop sees them: plain values, with the key decrypted."""

from dataclasses import dataclass, field
from functools import cached_property

from registry.lib import addresses
from registry.secrets.redaction import Redactor
from testbench.playground.agent.turns import Controls

# If a vendor's refusal names one of these options, the request is sent again without it. Each has
# the value that it is sent with unless a user chooses another.
DEFAULT_OPTIONS: dict[str, object] = {
    "parallel_tool_calls": Controls.calls_at_once,
    "temperature": Controls.temperature,
    "stream_options": {"include_usage": True},
}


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
    # The options that it is known to reject, whoever asks. More are added as they are found.
    rejected: set[str] = field(default_factory=set)
    # The options that are left out of this turn only, with what the provider said about each.
    refused_now: dict[str, str] = field(default_factory=dict)
    # Its labels from before its provider was renamed.
    former_labels: tuple[str, ...] = ()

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
