"""A turn as it is stored once one of its calls has met a mask."""

from collections.abc import Collection

from registry.lib.jsontext import JsonObject
from registry.masking.mask import Mask
from registry.masking.messages import mask_message
from registry.masking.stored import masked
from registry.protocol import as_object
from testbench.playground.agent.vendors import REASONING_TEXTS


def mask_turn(body: JsonObject, masks: Collection[Mask]) -> None:
    """Change a copy that `asdict` has made of a Turn. A vendor's signed `extra` stays whole."""

    def mask(owner: JsonObject, *names: str) -> None:
        for name in names:
            owner[name] = masked(owner[name], masks)

    mask(body, "text")
    for insertion in body["insertions"]:
        mask(insertion, "title", "text")
    for answer in body["answers"]:
        mask(answer, "error")
        for reply in answer["replies"]:
            mask(reply, "text", "thinking")
            for name in REASONING_TEXTS:
                if name in reply["extra"]:
                    mask(reply["extra"], name)
            for call in reply["calls"]:
                mask(call, "arguments_text", "for_model")
                call["arguments"] = as_object(masked(call["arguments"], masks))
                call["result"] = masked(call["result"], masks, mask_message)
