"""The Celery job that embeds new and changed tools, and learned queries, for search."""

from datetime import datetime, timedelta
from itertools import chain

from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.events.live_log import log
from registry.lib.jsontext import storable
from registry.lib.lifecycle import release_connection, stopping
from registry.models import EmbeddingState, LearnedQuery, Tool, ToolVector
from registry.models.background_writes import background_write
from registry.models.leases import Lease, earliest_in
from registry.search.embedders import Embedder, EmbeddingFailure
from registry.search.keywords import Floats
from registry.search.model import Model, current_model
from registry.search.texts import ToolText
from registry.search.tool_vectors import digest_of, texts_of, vector_of
from registry.search.vectors import keep_only_index_of

BATCH_SIZE = 25
# The longest that an embedding API may take for one request.
API_SECONDS = 30
# It is renewed after each request, and so must outlast one.
LEASE = Lease("busy_until", timedelta(seconds=2 * API_SECONDS))
# The pause after a failure, so that a broken API is not asked every second.
RETRY_AFTER = timedelta(seconds=10)

# A tool's ID, a kind of vector, and the digest of its texts.
_VectorKey = tuple[int, str, str]


def next_due() -> datetime | None:
    """When a worker may next start to embed. Returns None if there is nothing to embed."""
    model = current_model()
    if model is None:
        return None
    model_id = model.choice.id
    if not (Tool.objects.to_embed(model_id).exists() or _queries_to_embed(model_id).exists()):
        return None
    return earliest_in(EmbeddingState.objects.all(), LEASE.column) or timezone.now()


def is_due() -> bool:
    """Whether there is something to embed, and no worker is at it."""
    due_at = next_due()
    return due_at is not None and due_at <= timezone.now()


def ensure_index() -> None:
    """Build the index for vectors that no job has written, such as restored ones."""
    model = current_model()
    if model and (row := ToolVector.objects.filter(model=model.choice.id).first()):
        keep_only_index_of(model.choice.id, len(row.vector))


def embed_what_changed() -> None:
    """Embed all that is due. One worker at a time does so."""
    model = current_model()
    EmbeddingState.objects.get_or_create(pk=1)
    if model is None or not LEASE.claim(LEASE.expired(EmbeddingState.objects.all())):
        return
    pause = timedelta(0)
    status = ""
    try:
        if embedder := _wait_for_embedder(model):
            while not stopping.is_set() and _embed_batch(embedder, model.choice.id):
                _renew_lease(status="")
    except EmbeddingFailure as failure:
        pause = RETRY_AFTER
        status = storable(f"Search uses keywords only, since {failure}.")
        if log.once_a_minute(status):
            log.write("ERROR", "search", status)
    finally:
        release_lease(pause, status)


def release_lease(pause: timedelta = timedelta(0), status: str = "") -> None:
    LEASE.release(EmbeddingState.objects.all(), after=pause, status=status)


def _renew_lease(status: str) -> None:
    LEASE.renew(EmbeddingState.objects.all(), status=status)


def _wait_for_embedder(model: Model) -> Embedder | None:
    """Wait while the model is downloaded or loaded. Returns None if the process stops first."""
    while True:
        if embedder := model.embedder(seconds=1):
            return embedder
        if stopping.wait(0.25):
            return None
        _renew_lease(model.status)
        release_connection()


def _embed(embedder: Embedder, texts: list[str]) -> Floats:
    """Embed with no database connection held, and keep the lease over many requests."""

    def keep_lease() -> None:
        _renew_lease(status="")
        release_connection()

    release_connection()
    return embedder.embed(texts, API_SECONDS, keep_lease)


def _embed_batch(embedder: Embedder, model_id: str) -> bool:
    """Embed one batch, of tools before learned queries. Returns False if none was left."""
    return _embed_tools(embedder, model_id) or _embed_learned_queries(embedder, model_id)


def _needed_vectors(tool: Tool) -> dict[_VectorKey, ToolText]:
    text = ToolText.of(tool.definition, tool.hints)
    kinds = ToolVector.Kind.values
    return {(tool.pk, kind, digest_of(kind, text)): text for kind in kinds}


def _embed_tools(embedder: Embedder, model_id: str) -> bool:
    """Bring the vectors of one batch of tools up to date. Returns whether there were any."""
    tools = list(Tool.objects.to_embed(model_id).order_by()[:BATCH_SIZE])
    if not tools:
        return False
    needed: dict[_VectorKey, ToolText] = {}
    for tool in tools:
        needed |= _needed_vectors(tool)
    rows = ToolVector.objects.filter(tool__in=tools, model=model_id)
    stored = {
        (tool_id, kind, digest): pk
        for tool_id, kind, digest, pk in rows.values_list("tool", "kind", "digest", "pk")
    }
    kept_ids = [pk for key, pk in stored.items() if key in needed]
    missing = {key: text for key, text in needed.items() if key not in stored}
    new_vectors = _compute_vectors(embedder, model_id, missing) if missing else []
    with background_write():
        # A tool that has changed meanwhile stays due, and one that was deleted gets nothing.
        done = _ids_of_unchanged(tools)
        ToolVector.objects.filter(tool__in=done).exclude(pk__in=kept_ids).delete()
        ToolVector.objects.bulk_create(vector for vector in new_vectors if vector.tool_id in done)
        Tool.objects.filter(pk__in=done).update(embedded_with=model_id)
    return True


def _compute_vectors(
    embedder: Embedder, model_id: str, missing: dict[_VectorKey, ToolText]
) -> list[ToolVector]:
    texts = (texts_of(kind, text) for (_, kind, _), text in missing.items())
    distinct_texts = list(dict.fromkeys(chain.from_iterable(texts)))
    vectors = dict(zip(distinct_texts, _embed(embedder, distinct_texts), strict=True))
    keep_only_index_of(model_id, len(vectors[distinct_texts[0]]))
    rows = []
    for (tool_id, kind, digest), text in missing.items():
        vector = vector_of(kind, text, vectors)
        rows.append(
            ToolVector(tool_id=tool_id, model=model_id, kind=kind, digest=digest, vector=vector)
        )
    return rows


def _ids_of_unchanged(tools: list[Tool]) -> set[int]:
    rows = Tool.objects.filter(pk__in=[tool.pk for tool in tools])
    changed_at = dict(rows.values_list("pk", "changed_at"))
    return {tool.pk for tool in tools if changed_at.get(tool.pk) == tool.changed_at}


def _queries_to_embed(model_id: str) -> QuerySet[LearnedQuery]:
    # Two ranges can use the index, which "not equal" cannot.
    return LearnedQuery.objects.filter(Q(model__lt=model_id) | Q(model__gt=model_id))


def _embed_learned_queries(embedder: Embedder, model_id: str) -> bool:
    """Embed one batch of learned queries. Returns whether there were any."""
    queries = list(_queries_to_embed(model_id).defer("vector").order_by()[:BATCH_SIZE])
    if not queries:
        return False
    vectors = _embed(embedder, [learned.query for learned in queries])
    with background_write():
        for learned, vector in zip(queries, vectors, strict=True):
            # The row is replaced and not updated, since readers ask only for higher IDs.
            deleted, _ = LearnedQuery.objects.filter(pk=learned.pk).delete()
            if deleted:
                learned.pk = None
                learned.model = model_id
                learned.vector = vector
                learned.save(force_insert=True)
    return True
