"""How a text refers to a variable: as {{name}}."""

import re

NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
# {{name}} or {{$name}}. A backslash in front makes it plain text.
REFERENCE = re.compile(r"(?P<escape>\\?)(?P<reference>\{\{ *(?P<name>\$?" + NAME + r") *\}\})")


def reference_to(name: str) -> str:
    return "{{" + name + "}}"


def names_in(text: str) -> list[str]:
    """List the variables that a text refers to."""
    return [match["name"] for match in REFERENCE.finditer(text) if not match["escape"]]


def escaped_text(text: str) -> str:
    """Put a backslash before each reference, so that resolving the result gives the text."""
    return REFERENCE.sub(r"\g<escape>\\\g<reference>", text)
