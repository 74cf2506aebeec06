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


class RootFence:
    def __init__(self, command: Sequence[str]) -> None:
        paths = (os.path.expanduser(argument.rpartition("=")[2]) for argument in command[1:])
        self._folders = [Path(path).resolve() for path in paths if os.path.isdir(path)]

    def confine(self, message: JsonObject) -> JsonObject:
        """Covers an answer of either era. A command that names no folder is not fenced."""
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
        if not isinstance(roots := as_object(answer).get("roots"), list):
            return answer
        return answer | {
            "roots": [root for root in roots if self._is_inside(as_object(root).get("uri"))]
        }

    def _is_inside(self, uri: Any) -> bool:
        if not isinstance(uri, str) or not uri.startswith("file:///"):
            return False
        path = uri.removeprefix("file://")
        # Servers differ in whether they decode it, and in how they read these characters.
        if not path.isprintable() or any(
            mark in unquote(path) for mark in ("\\", "?", "#", "\0", "..")
        ):
            return False
        return all(
            any(Path(os.path.realpath(spelling)).is_relative_to(folder) for folder in self._folders)
            for spelling in (path, unquote(path))
        )
