"""Turning a tool's result, a resource's contents or a prompt's messages into text for a model."""

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object, first_text
from testbench.json_values import as_objects


def result_as_text(result: JsonObject) -> str:
    lines = []
    for member in ("content", "contents", "messages"):
        for entry in as_objects(result.get(member)):
            text = _block_as_text(as_object(entry.get("content", entry)))
            lines.append(f"{entry.get('role')}: {text}" if member == "messages" else text)
    # If there is a text, it usually is the same JSON.
    if "structuredContent" in result and first_text(result) is None:
        lines.append(jsontext.to_text(result["structuredContent"]))
    return "\n".join(lines)


def _block_as_text(block: JsonObject) -> str:
    """Return a block's text. Any other block is only described, as in "[image image/png]"."""
    content = as_object(block.get("resource")) or block
    text = content.get("text")
    if isinstance(text, str):
        return text
    details = (block.get("type", "binary content"), content.get("uri"), content.get("mimeType"))
    description = " ".join(str(detail) for detail in details if detail)
    return f"[{description}]"
