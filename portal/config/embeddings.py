"""The settings for the embedding model that search uses."""

import re
from collections.abc import Mapping
from pathlib import Path

from registry.lib import addresses
from registry.lib.environment import StartError, read_secret
from registry.search import choice

# What OpenAI takes in one request.
MAX_BATCH = 2048

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def read_embeddings(env: Mapping[str, str]) -> choice.ModelChoice | None:
    """Read which model is chosen. Returns None if embeddings are turned off."""
    value = env.get("PORTAL_EMBEDDINGS", "").strip() or choice.DEFAULT_MODEL
    batch = _read_batch(env)
    if value.lower() == "off":
        return None
    if "://" in value:
        return _read_api(env, value, batch)
    folder = Path(value).expanduser()
    if folder.is_dir():
        try:
            return choice.from_folder(folder)
        except OSError as error:
            raise StartError(f"PORTAL_EMBEDDINGS: {error}.") from None
    if not _HUB_ID.fullmatch(value):
        raise StartError(
            "PORTAL_EMBEDDINGS must be off, an existing folder, an API's URL, "
            f"or a Hugging Face model ID such as {choice.DEFAULT_MODEL}, not {value!r}."
        )
    return choice.from_hub(value)


def _read_batch(env: Mapping[str, str]) -> int:
    value = env.get("PORTAL_EMBEDDINGS_BATCH", "").strip()
    if not value:
        return choice.DEFAULT_API_BATCH
    if not (re.fullmatch("[0-9]{1,4}", value) and 1 <= int(value) <= MAX_BATCH):
        raise StartError(
            f"PORTAL_EMBEDDINGS_BATCH must be a whole number from 1 to {MAX_BATCH}, not {value!r}."
        )
    return int(value)


def _read_api(env: Mapping[str, str], url: str, batch: int) -> choice.ModelChoice:
    if problem := addresses.url_problem(url):
        raise StartError(f"PORTAL_EMBEDDINGS: {problem}")
    model = env.get("PORTAL_EMBEDDINGS_MODEL", "").strip()
    if not model:
        raise StartError("PORTAL_EMBEDDINGS_MODEL is required when PORTAL_EMBEDDINGS is a URL.")
    key = read_secret(env, "PORTAL_EMBEDDINGS_KEY")
    if not (key.isascii() and key.isprintable()):
        raise StartError("PORTAL_EMBEDDINGS_KEY must be printable ASCII on one line.")
    return choice.from_api(url, model, key, batch)
