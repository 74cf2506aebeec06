"""Reading the style that a document gives a parameter, a header or a form's member."""

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.sources.openapi import media_types
from registry.sources.openapi.schemas import Unmappable, is_scalar
from registry.sources.openapi.styles import DELIMITERS

# Documents often put these where OpenAPI does not allow them, but what they mean is clear.
_ANYWHERE = ("simple", "form", *DELIMITERS)
_STYLES_OF_PLACE = {
    "path": (*_ANYWHERE, "label", "matrix"),
    "query": (*_ANYWHERE, "deepObject"),
    "cookie": (*_ANYWHERE, "deepObject"),
    "header": _ANYWHERE,
}
PLACES = tuple(_STYLES_OF_PLACE)


def style_of(name: str, place: str, stated: JsonObject, schema: JsonObject) -> JsonObject:
    """Give the members of a recipe's entry that say how a value is written. Raises Unmappable."""
    default = "form" if place in ("query", "cookie") else "simple"
    style = stated.get("style", default)
    if media_type := next(iter(as_object(stated.get("content"))), None):
        if media_types.is_json(media_type) or media_type == media_types.ANY:
            style = "json"
        elif is_scalar(schema):
            style = default
        else:
            raise Unmappable(
                f"its parameter {name[:100]} is structured data in {media_type[:100]}, "
                "which the portal cannot write"
            )
    elif style not in _STYLES_OF_PLACE[place]:
        if not is_scalar(schema):
            raise Unmappable(
                f"{name[:100]} has the style {str(style)[:100]}, which cannot be used in a {place}"
            )
        style = default
    entry = {"style": style, "explode": stated.get("explode", style == "form") is True}
    if place == "query" and stated.get("allowReserved") is True:
        entry["allowReserved"] = True
    return entry
