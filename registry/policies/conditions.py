"""A policy's `when`. A cheap one is evaluated on the spot, and any other in a separate process."""

import re
import time
from contextlib import suppress
from functools import cached_property

from registry.policies import cel, separate_process

MAX_CHARACTERS = 4000
# What a condition may take for one call.
CALL_CPU_SECONDS = 1
# What one of `hide` or `pin` may take for one tool. A listing asks about thousands.
LISTING_CPU_SECONDS = 0.05
# A condition that takes longer than this is never again evaluated on the spot.
QUICK_CPU_SECONDS = 0.005

# Two loops, or one of these functions, can make a small value into a huge one.
_LOOPS = re.compile(r"\b(?:all|exists|exists_one|existsOne|filter|map)\s*(?:\(|//)")
_MULTIPLIERS = re.compile(r"\b(?:replace|join|format)\s*(?:\(|//)")


def fault_of(source: str, *, is_for_listings: bool) -> str | None:
    """Say why a condition cannot be stored. Returns None if it can."""
    if len(source) > MAX_CHARACTERS:
        return f"A condition can have at most {MAX_CHARACTERS:,} characters."
    try:
        cel.compile_condition(source)
    except cel.InvalidCondition as error:
        if "undeclared reference to 'isUnder'" in str(error):
            return (
                f"{_place_of('isUnder', source)}: isUnder takes two strings: isUnder(path, folder)."
            )
        if "undeclared reference" in str(error):
            return f"{error} A condition can use {', '.join(cel.VARIABLES)}."
        return str(error)
    unusable = cel.variables_of(source) & {"args", "now"}
    if is_for_listings and unusable:
        name = min(unusable)
        return (
            f"{_place_of(name, source)}: hide and pin decide what is listed, so their condition "
            f"cannot use {name}."
        )
    return None


def _place_of(word: str, source: str) -> str:
    before = re.split(rf"\b{word}\b", source)[0].split("\n")
    return f"Line {len(before)}, column {len(before[-1]) + 1}"


class Condition:
    def __init__(self, source: str, *, is_for_listings: bool = False) -> None:
        self.source = source
        self._is_for_listings = is_for_listings
        # Whether it may run on the event loop, for small arguments.
        self.is_quick = len(_LOOPS.findall(source)) < 2 and not _MULTIPLIERS.search(source)
        # If this is set, the condition fails for that reason on any values, and is not run again.
        self._lasting_problem = ""
        try:
            self._expression = cel.compile_condition(source)
        except cel.InvalidCondition as error:
            # It was valid when it was stored, so the library has changed.
            self._lasting_problem = f"it no longer compiles ({error})"
            self.is_quick = False
        self.uses_arguments = "args" in self.variables

    @cached_property
    def variables(self) -> frozenset[str]:
        return cel.variables_of(self.source)

    def holds_on_the_spot(self, values: cel.Values) -> bool:
        """Evaluate a quick condition in this thread. Raises Unevaluable."""
        started = time.perf_counter()
        try:
            return cel.evaluate(self._expression, values)
        finally:
            # A slow run may only have waited for another thread, so it is timed again by the CPU
            # clock. That clock costs too much to read on every call.
            if time.perf_counter() - started > QUICK_CPU_SECONDS:
                self.is_quick = self._cpu_seconds_for(values) <= QUICK_CPU_SECONDS

    def _cpu_seconds_for(self, values: cel.Values) -> float:
        started = time.thread_time()
        with suppress(cel.Unevaluable):
            cel.evaluate(self._expression, values)
        return time.thread_time() - started

    def holds_in_separate_process(self, values: cel.Values) -> bool:
        """Blocks for up to a second of CPU. Raises Unevaluable."""
        if self._lasting_problem:
            raise cel.Unevaluable(self._lasting_problem)
        used = {name: values.by_name[name] for name in self.variables}
        seconds = LISTING_CPU_SECONDS if self._is_for_listings else CALL_CPU_SECONDS
        try:
            return separate_process.evaluate(self.source, used, seconds)
        except separate_process.TooCostly as problem:
            if self._is_for_listings:
                self._lasting_problem = str(problem)
            raise
