"""Characters that a model or a server reads, and a person does not see."""

import regex

# U+FE0F is left out, since it ends many an ordinary emoji.
INVISIBLE = regex.compile(r"(?!\ufe0f)[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Co}\x7f-\x9f]")


def escape_invisible(text: str) -> str:
    return INVISIBLE.sub(lambda found: f"⟦U+{ord(found[0]):04X}⟧", text)
