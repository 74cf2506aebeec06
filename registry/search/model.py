"""The process's one embedding model, fetched and loaded on first use."""

import asyncio
import io
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any

from django.conf import settings
from tqdm import tqdm

from registry.events.live_log import log
from registry.outbound.guard import AddressPolicy
from registry.search.choice import MODEL_FILES, TOKENIZER_FILE, ModelChoice, files_in
from registry.search.embedders import ApiEmbedder, Embedder, EmbeddingFailure, LocalEmbedder

# A load that has failed is not tried again sooner, since it may be a whole download.
RETRY_SECONDS = 30
LOADING_POLL_SECONDS = 0.05


class Model:
    """Loads the chosen model in a thread, and tries again after a failure."""

    def __init__(self, choice: ModelChoice, policy: AddressPolicy | None = None) -> None:
        """`policy` says where an API may be. Without one, the portal's holds."""
        self.choice = choice
        self._policy = policy
        self.status = "Loading the model."
        self._lock = threading.Lock()
        self._loading: Future[Embedder] | None = None
        self._retry_at = float("inf")
        self._started_at = 0.0

    def embedder(self, seconds: float) -> Embedder | None:
        """Return the embedder, and start loading it if need be. Raises EmbeddingFailure.

        This waits until `seconds` after the load began, and then returns None if it goes on.
        """
        with self._lock:
            if self._loading is None or time.monotonic() >= self._retry_at:
                self._loading = Future()
                self._retry_at = float("inf")
                self._started_at = time.monotonic()
                # A daemon, so that a download never holds up the portal's exit.
                threading.Thread(
                    target=self._load, args=[self._loading], name="model", daemon=True
                ).start()
            loading = self._loading
        seconds_left = max(self._started_at + seconds - time.monotonic(), 0)
        try:
            return loading.result(seconds_left)
        except TimeoutError:
            return None

    async def loaded(self) -> Embedder:
        """Wait for the embedder, also through a download. Raises EmbeddingFailure."""
        while True:
            if embedder := self.embedder(seconds=0):
                return embedder
            await asyncio.sleep(LOADING_POLL_SECONDS)

    def _load(self, loading: Future[Embedder]) -> None:
        try:
            if self.choice.kind == "api":
                policy = self._policy or settings.ADDRESS_POLICY
                loading.set_result(ApiEmbedder(self.choice, policy))
            elif self.choice.kind == "folder":
                loading.set_result(LocalEmbedder(*files_in(Path(self.choice.location))))
            else:
                loading.set_result(LocalEmbedder(*hub_files(self.choice.location, self._report)))
        # onnxruntime, tokenizers and the hub each raise errors of their own.
        except Exception as error:  # noqa: BLE001
            detail = " ".join(str(error).split())[:300]
            cause = f"the model {self.choice.label} could not be loaded: {detail}"
            self._retry_at = time.monotonic() + RETRY_SECONDS
            loading.set_exception(EmbeddingFailure(cause))

    def _report(self, status: str) -> None:
        self.status = status
        log.write("INFO", "search", status)
        print(status, file=sys.stderr, flush=True)


@cache
def _model_for(choice: ModelChoice) -> Model:
    return Model(choice)


def current_model() -> Model | None:
    return _model_for(settings.EMBEDDINGS) if settings.EMBEDDINGS else None


def hub_files(name: str, report: Callable[[str], None]) -> tuple[Path, Path]:
    """Fetch the tokenizer's file and the model's. Once they are cached, the hub is not asked."""
    # Imported here, since it is heavy, and only a model from the hub needs it.
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    def fetch(*candidates: str) -> Path:
        for file in candidates:
            cached = try_to_load_from_cache(name, file)
            if isinstance(cached, str):
                return Path(cached)
        for file in candidates:
            progress_class = _progress_class(f"{name}/{file}", report)
            try:
                return Path(hf_hub_download(name, file, tqdm_class=progress_class))
            except RemoteEntryNotFoundError:
                continue
        raise FileNotFoundError(f"it has none of these files: {', '.join(candidates)}")

    return fetch(TOKENIZER_FILE), fetch(*MODEL_FILES)


def _progress_class(label: str, report: Callable[[str], None]) -> Any:
    """Make a progress bar that reports each quarter as a line, for a log file and the admin."""

    class Progress(tqdm):  # type: ignore[type-arg]
        def __init__(
            self, *args: Any, total: int | None = None, initial: int = 0, **kwargs: Any
        ) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())
            self._quarter = -1
            self.update(0)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if not self.total:
                return
            quarter = int(4 * self.n / self.total)
            if quarter > self._quarter:
                self._quarter = quarter
                report(f"Downloading {label}: {25 * quarter}% of {self.total / 1e6:.1f} MB.")

    return Progress
