"""Reading a configuration file that is to be imported."""

from typing import Any

from registry.lib.documents import InvalidDocument, read_document


class UnreadableFile(Exception):
    """Nothing can be imported from the file. The message says why."""


def read(raw: bytes) -> Any:
    try:
        return read_document(raw, allow_fragment=True)
    except InvalidDocument as error:
        raise UnreadableFile(f"The file is {error}.") from None
