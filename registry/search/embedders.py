"""Turning text into vectors of unit length. Every method blocks, so none runs on an event loop."""

import asyncio
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from yarl import URL

from registry.lib import jsontext
from registry.lib.background import run_on_loop, start_loop_thread
from registry.outbound.bodies import read_body
from registry.outbound.guard import AddressPolicy
from registry.outbound.http import Http
from registry.protocol.failures import HttpRefusal, UpstreamFailure
from registry.search.choice import ModelChoice
from registry.search.keywords import Floats
from registry.secrets.redaction import Redactor
from registry.sources.replies import error_detail

MAX_TOKENS = 256
MAX_DIMENSIONS = 16_000
# About what the local model reads. Some APIs refuse a text that is over their model's limit.
MAX_API_CHARACTERS = 1000

# How APIs say that a request holds too much, as opposed to one text that is too long.
_TOO_MANY_TEXTS = re.compile(
    r"batch|too many (?:inputs|texts|items)|array too long|tokens per request"
    r"|(?:at most|up to|more than|maximum of) \d+ (?:inputs|texts|items|elements)",
    re.IGNORECASE,
)


class EmbeddingFailure(Exception):
    """The message completes "Search uses keywords only, since …"."""


def _do_nothing() -> None:
    pass


class Embedder(Protocol):
    def embed(
        self, texts: Sequence[str], seconds: float, between_requests: Callable[[], None] = ...
    ) -> Floats:
        """Return one row for each text. `seconds` limits each request to an API."""


def unit(vectors: Any) -> Floats:
    """Scale a vector, or each row of a matrix, to the length 1."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def _valid_text(text: str) -> str:
    """Replace what a tokenizer or an API refuses: lone surrogates, NUL and empty text."""
    return text.encode(errors="replace").decode().replace("\x00", " ").strip() or "?"


def _is_usable(vectors: Floats, text_count: int) -> bool:
    if vectors.ndim != 2 or len(vectors) != text_count:
        return False
    return 0 < vectors.shape[1] <= MAX_DIMENSIONS and bool(np.isfinite(vectors).all())


def _says_too_many(status: int, detail: str) -> bool:
    return status == 413 or (status in (400, 422) and _TOO_MANY_TEXTS.search(detail) is not None)


class LocalEmbedder:
    """Runs an ONNX model in this process."""

    def __init__(self, tokenizer_file: Path, model_file: Path) -> None:
        # Imported here, since they are heavy, and only a local model needs them.
        import onnxruntime
        import tokenizers

        tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_file))
        tokenizer.truncation = tokenizers.Truncation(MAX_TOKENS)
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # Its own threads would spin on cores that calls need.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Only errors.
        options.log_severity_level = 3
        self._model = onnxruntime.InferenceSession(
            str(model_file), options, ["CPUExecutionProvider"]
        )
        self._input_names = [model_input.name for model_input in self._model.get_inputs()]

    def embed(
        self,
        texts: Sequence[str],
        seconds: float = 0,
        between_requests: Callable[[], None] = _do_nothing,
    ) -> Floats:
        # One at a time: a quantised model's vectors vary with the batch.
        return unit(np.array([self._embed_one(text) for text in texts]))

    def _embed_one(self, text: str) -> Any:
        ids = np.array([self._tokenizer.encode(_valid_text(text)).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        outputs = self._model.run(None, {name: inputs[name] for name in self._input_names})
        output = outputs[0][0]
        # Most models give a vector for each token, and some have pooled those already.
        return output.mean(axis=0) if output.ndim == 2 else output


class ApiEmbedder:
    """Asks an OpenAI-compatible API. It has an event loop of its own, to keep its connections."""

    def __init__(self, choice: ModelChoice, policy: AddressPolicy) -> None:
        url = URL(choice.location)
        path = f"{url.path.rstrip('/').removesuffix('/embeddings')}/embeddings"
        self._url = str(url.with_path(path, keep_query=True))
        self._model = choice.api_model
        self._batch_size = choice.api_batch
        self._headers = {"content-type": "application/json"}
        if choice.api_key:
            self._headers["authorization"] = f"Bearer {choice.api_key}"
        self._redactor = Redactor([choice.api_key, *url.query.values()])
        self._http = Http(policy)
        self._loop = start_loop_thread("embeddings")

    def embed(
        self,
        texts: Sequence[str],
        seconds: float,
        between_requests: Callable[[], None] = _do_nothing,
    ) -> Floats:
        try:
            rows = []
            for start in range(0, len(texts), self._batch_size):
                if start:
                    between_requests()
                batch = texts[start : start + self._batch_size]
                rows += run_on_loop(self._loop, self._request(batch, seconds))
            vectors = np.array(rows, np.float32)
            if _is_usable(vectors, len(texts)):
                return unit(vectors)
        except TimeoutError:
            raise EmbeddingFailure(
                f"the embeddings API gave no answer within {seconds:g} s"
            ) from None
        except UpstreamFailure as failure:
            raise EmbeddingFailure(f"the embeddings API failed: {failure}") from None
        except (LookupError, TypeError, ValueError):
            # The answer has another shape than it should.
            pass
        raise EmbeddingFailure("the embeddings API did not answer with one vector for each text")

    async def _request(self, texts: Sequence[str], seconds: float) -> list[Any]:
        inputs = [_valid_text(text[:MAX_API_CHARACTERS]) for text in texts]
        payload = jsontext.encode({"model": self._model, "input": inputs})
        async with (
            asyncio.timeout(seconds),
            self._http.request("POST", self._url, self._headers, payload) as response,
        ):
            body = await read_body(response)
        if response.status != 200:
            detail = error_detail(response, body, self._redactor)
            refusal = HttpRefusal(response.status, detail, credentials="PORTAL_EMBEDDINGS_KEY")
            if len(texts) > 1 and _says_too_many(response.status, detail):
                raise EmbeddingFailure(
                    f"the embeddings API refused {len(texts)} texts in one request "
                    f"(lower PORTAL_EMBEDDINGS_BATCH): {refusal}"
                )
            raise refusal
        entries = jsontext.parse(body)["data"]
        if all("index" in entry for entry in entries):
            entries.sort(key=lambda entry: entry["index"])
        return [entry["embedding"] for entry in entries]
