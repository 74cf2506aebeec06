"""The process's one embedding model, fetched and loaded on first use."""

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

from registry.events.live_log import log
from registry.search.choice import MODEL_FILES, TOKENIZER_FILE, ModelChoice, files_in
from registry.search.embedders import ApiEmbedder, Embedder, EmbeddingFailure, LocalEmbedder

RETRY_SECONDS = 30


class Model:
    def __init__(self, choice: ModelChoice) -> None:
        self.choice = choice
        self.status = "Loading the model."
        self._lock = threading.Lock()
        self._loading: Future[Embedder] | None = None
        self._retry_at = float("inf")
        self._started_at = 0.0

    def embedder(self, seconds: float) -> Embedder | None:
        """None while it loads. Only so long after the load began does anyone wait for it."""
        with self._lock:
            if self._loading is None or time.monotonic() >= self._retry_at:
                self._loading, self._retry_at = Future(), float("inf")
                self._started_at = time.monotonic()
                # A daemon, so that a download never holds up the portal's exit.
                threading.Thread(
                    target=self._load, args=[self._loading], name="model", daemon=True
                ).start()
            loading = self._loading
        try:
            return loading.result(max(self._started_at + seconds - time.monotonic(), 0))
        except TimeoutError:
            return None

    def _load(self, loading: Future[Embedder]) -> None:
        try:
            if self.choice.kind == "api":
                loading.set_result(ApiEmbedder(self.choice, settings.ADDRESS_POLICY))
            elif self.choice.kind == "folder":
                loading.set_result(LocalEmbedder(*files_in(Path(self.choice.place))))
            else:
                loading.set_result(LocalEmbedder(*hub_files(self.choice.place, self._report)))
        # onnxruntime, tokenizers and the hub each raise errors of their own.
        except Exception as error:  # noqa: BLE001
            said = " ".join(str(error).split())[:300]
            cause = f"the model {self.choice.label} could not be loaded: {said}"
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
    """The tokenizer and the model. Once they are cached, the hub is not asked again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    def fetch(*candidates: str) -> Path:
        for file in candidates:
            if isinstance(cached := try_to_load_from_cache(name, file), str):
                return Path(cached)
        for file in candidates:
            try:
                return Path(
                    hf_hub_download(name, file, tqdm_class=_progress(f"{name}/{file}", report))
                )
            except RemoteEntryNotFoundError:
                continue
        raise FileNotFoundError(f"it has none of: {', '.join(candidates)}")

    return fetch(TOKENIZER_FILE), fetch(*MODEL_FILES)


def _progress(label: str, report: Callable[[str], None]) -> Any:
    """In lines, not as a bar, so that it shows in a log file and in the admin too."""
    from tqdm import tqdm

    class Progress(tqdm):  # type: ignore[type-arg]
        def __init__(
            self, *args: Any, total: int | None = None, initial: int = 0, **kwargs: Any
        ) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())
            self._quarter = -1
            self.update(0)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if self.total and (quarter := int(4 * self.n / self.total)) > self._quarter:
                self._quarter = quarter
                report(f"Downloading {label}: {25 * quarter}% of {self.total / 1e6:.1f} MB.")

    return Progress
