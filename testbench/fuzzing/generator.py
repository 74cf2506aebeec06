"""Getting valid arguments for an input schema from the generator's process."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from registry.lib import jsontext, limits
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import schema_fault
from registry.protocol import as_list, as_object
from testbench.fuzzing.formats import FORMATS

_PATTERNS = {name: each.generated for name, each in FORMATS.items() if each.generated}
_COMBINERS = ("allOf", "anyOf", "oneOf", "if", "$ref", "patternProperties")


class CannotGenerate(Exception):
    """The message is a clause that says why."""


class Generator:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._process: asyncio.subprocess.Process | None = None

    async def examples(self, schema: JsonObject, count: int) -> list[JsonObject]:
        """Generate up to `count` arguments, and one with every member. Raises CannotGenerate."""
        if fault := schema_fault(schema):
            raise CannotGenerate(f"it is no valid JSON Schema ({fault})")
        # The library knows only the older dialects by name, and the keywords are nearly the same.
        schema = {name: value for name, value in schema.items() if name != "$schema"}
        schema = _with_closed_objects(schema | {"type": "object"})
        examples = await self._ask(schema, count)
        if not examples:
            raise CannotGenerate("every value that fits it is too large")
        with suppress(CannotGenerate):
            names = [*as_list(schema.get("required")), *as_object(schema.get("properties"))]
            examples[1:1] = await self._ask(schema | {"required": list(dict.fromkeys(names))}, 1)
        return examples

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _ask(self, schema: JsonObject, count: int) -> list[JsonObject]:
        if self._process is None:
            self._process = await _start_process()
        process = self._process
        assert process.stdin
        assert process.stdout
        request = {
            "schema": schema,
            "count": count,
            "seed_value": self._seed,
            "patterns": _PATTERNS,
        }
        process.stdin.write(jsontext.encode_line(request) + b"\n")
        line = b""
        # A line over the limit raises this.
        with suppress(ValueError):
            line = await process.stdout.readline()
        if not line.endswith(b"\n"):
            await self.close()
            raise CannotGenerate("generating took too much time or memory")
        answer = json.loads(line)
        if "problem" in answer:
            raise CannotGenerate(answer["problem"].removesuffix("."))
        return [value for value in answer["values"] if isinstance(value, dict)]


async def _start_process() -> asyncio.subprocess.Process:
    script = Path(__file__).with_name("generator_process.py")
    # Without this, Hypothesis would keep its Unicode tables in the working directory.
    storage = user_cache_path("toolwharf") / "hypothesis"
    return await asyncio.create_subprocess_exec(
        sys.executable,
        # This keeps the script's neighbours from shadowing modules.
        "-P",
        script,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        # With hashes that vary, the same seed could give other values.
        env=os.environ | {"HYPOTHESIS_STORAGE_DIRECTORY": str(storage), "PYTHONHASHSEED": "0"},
        limit=limits.UPSTREAM_BYTES,
        start_new_session=True,
    )


def _with_closed_objects(schema: Any) -> Any:
    """Forbid the members that an object does not list, or most examples would consist of those."""
    if isinstance(schema, list):
        return list(map(_with_closed_objects, schema))
    if not isinstance(schema, dict) or "allOf" in schema:
        return schema
    closed = {name: _with_closed_objects(value) for name, value in schema.items()}
    listed = schema.get("properties")
    if schema.get("type") != "object" or not isinstance(listed, dict):
        return closed
    lists_all = all(name in listed for name in as_list(schema.get("required")))
    is_plain = lists_all and not any(keyword in schema for keyword in _COMBINERS)
    return {"additionalProperties": False} | closed if is_plain else closed
