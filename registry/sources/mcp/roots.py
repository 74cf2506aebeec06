"""Keeping a client's roots from widening what a child process may touch.

Servers such as server-filesystem replace the folders on their command line with the client's roots.
Through a gateway, the client is remote and the folders are the portal's own.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object

# Servers differ in how they read these in a path.
_AMBIGUOUS = ("\\", "?", "#", "\0", "..")


class RootFence:
    """Drops the roots that lie outside the folders on a command line."""

    def __init__(self, command: Sequence[str], cwd: str = "") -> None:
        # An argument may be a path, or an option such as --root=PATH.
        values = [argument.rpartition("=")[2] for argument in command[1:]]
        paths = [os.path.join(cwd, os.path.expanduser(value)) for value in values if value]
        self._folders = [Path(path).resolve() for path in paths if os.path.isdir(path)]

    def confine(self, message: JsonObject) -> JsonObject:
        """Filter the roots in a message to the server, in the form of either era.

        A command that names no folder gets every root.
        """
        if not self._folders:
            return message
        if "result" in message:
            return message | {"result": self._confine_answer(message["result"])}
        params = as_object(message.get("params"))
        if answers := as_object(params.get("inputResponses")):
            confined = {key: self._confine_answer(answer) for key, answer in answers.items()}
            return message | {"params": params | {"inputResponses": confined}}
        return message

    def _confine_answer(self, answer: Any) -> Any:
        roots = as_object(answer).get("roots")
        if not isinstance(roots, list):
            return answer
        inside = [root for root in roots if self._is_inside(as_object(root).get("uri"))]
        return answer | {"roots": inside}

    def _is_inside(self, uri: Any) -> bool:
        if not isinstance(uri, str) or not uri.startswith("file:///"):
            return False
        path = uri.removeprefix("file://")
        decoded = unquote(path)
        if not path.isprintable() or any(mark in decoded for mark in _AMBIGUOUS):
            return False
        # Servers differ in whether they decode the path.
        return self._contains(path) and self._contains(decoded)

    def _contains(self, path: str) -> bool:
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(folder) for folder in self._folders)
