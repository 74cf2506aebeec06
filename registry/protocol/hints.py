"""What a tool's annotations say, with the spec's defaults for the hints that are left out."""

from registry.lib.jsontext import JsonObject


def is_read_only(hints: JsonObject) -> bool:
    return hints.get("readOnlyHint") is True


def is_destructive(hints: JsonObject) -> bool:
    return not is_read_only(hints) and hints.get("destructiveHint") is not False
