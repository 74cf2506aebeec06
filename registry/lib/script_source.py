"""A script's text as people and models write it, and whether it parses."""

import textwrap
from functools import lru_cache

from registry.lib import limits
from registry.lib.documents import InvalidDocument, plain_text
from registry.lib.jsontext import storable


def source_of(code: str) -> str:
    """Take off a Markdown fence and a common indent, and keep the line numbers.

    Raises InvalidDocument, whose message completes "It is …".
    """
    if len(code) > limits.SCRIPT_CHARACTERS:
        raise InvalidDocument(f"longer than the limit of {limits.SCRIPT_CHARACTERS:,} characters")
    return textwrap.dedent(storable(plain_text(code)))


# Each edit of a bundle checks all of its scripts, and each check starts a process.
@lru_cache(maxsize=256)
def syntax_fault(code: str) -> str | None:
    """A clause that completes "It is …", or None if the script parses. Nothing of it runs."""
    # Imported here, since most commands meet no script.
    from pydantic_monty import Monty, MontyError, MontySyntaxError

    try:
        with Monty(max_processes=1) as pool, pool.checkout() as session:
            # The whole text is parsed first, and the added line then keeps it from running.
            session.feed_run(f"raise ValueError\n{source_of(code)}")
    except InvalidDocument as error:
        return str(error)
    except MontySyntaxError as error:
        place = "".join(f" at line {frame.line - 1}" for frame in error.traceback()[:1])
        return f"not valid Python{place}: {error.display('msg')}"
    except MontyError:
        pass
    return None
