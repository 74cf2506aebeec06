"""The child process that generates values from schemas, with hypothesis-jsonschema.

A server's schema can make that take any time and memory, so it runs where it can be ended. It
reads one JSON request a line, and prints one answer a line.
"""

import json
import resource
import signal
import sys
import warnings
from contextlib import suppress
from typing import Any

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from hypothesis.strategies import from_regex
from hypothesis_jsonschema import from_schema

MAX_SECONDS = 20
MAX_MEMORY_BYTES = 2 * 1024**3
MAX_VALUE_LENGTH = 100_000


def _generate(schema: Any, count: int, seed_value: int, patterns: dict[str, str]) -> list[Any]:
    values: list[Any] = []
    formats = {name: from_regex(pattern, fullmatch=True) for name, pattern in patterns.items()}

    @seed(seed_value)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(from_schema(schema, custom_formats=formats))
    def collect(value: Any) -> None:
        if len(json.dumps(value)) <= MAX_VALUE_LENGTH:
            values.append(value)

    collect()
    return values


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"values": _generate(**request)}
    except Unsatisfiable:
        return {
            "problem": "no value that fits it was found, as happens with a pattern such as \\p{L}"
        }
    # The library raises whatever a schema leads it into.
    except Exception as error:  # noqa: BLE001
        # Its messages go on to quote the whole schema.
        cause = " ".join(str(error).partition(" in schema=")[0].split())
        return {"problem": cause[:200] or type(error).__name__}


def main() -> None:
    warnings.simplefilter("ignore")
    # macOS refuses this limit.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    for line in sys.stdin:
        # The alarm ends the process, even if its parent has gone.
        signal.alarm(MAX_SECONDS)
        answer = _answer(json.loads(line))
        signal.alarm(0)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
