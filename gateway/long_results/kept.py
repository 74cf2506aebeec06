"""A result that is kept for its caller, and the interface of the place that keeps it."""

from typing import NamedTuple, Protocol

KEEP_SECONDS = 3600


class Kept(NamedTuple):
    # The tool that gave it. A script has no bundle.
    bundle_id: str
    tool_name: str
    text: str
    # The JSON of the value that a script's call() would give.
    value_json: str


class StoreDown(Exception):
    """The store cannot be reached just now."""


class ResultStore(Protocol):
    async def keep(self, caller_id: str, result_id: str, kept: Kept) -> None: ...

    async def find(self, caller_id: str, result_id: str) -> Kept | None:
        """Returns None if it is unknown, has expired, or is another caller's."""
