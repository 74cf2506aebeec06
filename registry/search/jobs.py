"""The Celery job that embeds whatever is new or has changed."""

import hashlib
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.events.live_log import log
from registry.lib.jsontext import storable
from registry.lib.lifecycle import release_connection, stopping
from registry.models import EmbeddingState, LearnedQuery, PortalState, Tool, ToolVector
from registry.search.embedders import Embedder, EmbeddingFailure, unit
from registry.search.model import Model, current_model
from registry.search.texts import ToolText
from registry.search.vectors import keep_only_index_of

BATCH = 25
API_SECONDS = 30
LEASE = timedelta(seconds=2 * API_SECONDS)
RETRY_AFTER = timedelta(seconds=10)
# A long description would otherwise drown the name, which often says the most.
NAME_SHARE = 0.3


def digest_of(*texts: str) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:32]


def is_due() -> bool:
    if (model := current_model()) is None:
        return False
    is_free = not EmbeddingState.objects.filter(busy_until__gt=timezone.now()).exists()
    model_id = model.choice.id
    return is_free and (
        Tool.objects.to_embed(model_id).exists() or _stale_lessons(model_id).exists()
    )


def ensure_index() -> None:
    """For vectors that no job has written, such as restored ones."""
    model = current_model()
    if model and (row := ToolVector.objects.filter(model=model.choice.id).first()):
        keep_only_index_of(model.choice.id, len(row.vector))


def embed_what_changed() -> None:
    """One worker at a time does this, so the others stay free for syncs."""
    model = current_model()
    EmbeddingState.objects.get_or_create(pk=1)
    free = EmbeddingState.objects.filter(busy_until__lte=timezone.now())
    if model is None or not free.update(busy_until=timezone.now() + LEASE):
        return
    pause, status = timedelta(0), ""
    try:
        if embedder := _wait_for(model):
            steps: list[Callable[[Embedder, str], bool]] = [_embed_tools, _embed_lessons]
            while not stopping.is_set() and any(step(embedder, model.choice.id) for step in steps):
                _renew("")
    except EmbeddingFailure as failure:
        pause, status = RETRY_AFTER, storable(f"Search uses keywords only, since {failure}.")
        if log.once_a_minute(status):
            log.write("ERROR", "search", status)
    finally:
        EmbeddingState.objects.update(busy_until=timezone.now() + pause, status=status)


def _renew(status: str) -> None:
    EmbeddingState.objects.update(busy_until=timezone.now() + LEASE, status=status)


def _wait_for(model: Model) -> Embedder | None:
    while not (embedder := model.embedder(seconds=1)) and not stopping.wait(0.25):
        _renew(model.status)
        release_connection()
    return embedder


def _wanted(tool: Tool) -> dict[tuple[str, str], list[str]]:
    """By kind and digest: the texts of each vector that the tool needs."""
    text = ToolText.of(tool.definition, tool.hints)
    wanted = [
        (ToolVector.Kind.HYBRID, [text.for_hybrid, text.name_words]),
        (ToolVector.Kind.CLASSIC, [text.for_classic]),
        *((ToolVector.Kind.EXAMPLE, [example]) for example in text.examples),
    ]
    return {(kind.value, digest_of(*texts)): texts for kind, texts in wanted}


def _embed_tools(embedder: Embedder, model_id: str) -> bool:
    """Whether there were any."""
    tools = list(Tool.objects.to_embed(model_id).order_by()[:BATCH])
    if not tools:
        return False
    rows = ToolVector.objects.filter(tool__in=tools)
    stored = rows.filter(model=model_id).values_list("tool", "kind", "digest", "pk")
    have = {(tool_id, kind, digest): pk for tool_id, kind, digest, pk in stored}
    wanted = {(tool.pk, *key): texts for tool in tools for key, texts in _wanted(tool).items()}
    missing = {key: texts for key, texts in wanted.items() if key not in have}
    new = []
    if texts := list(dict.fromkeys(text for each in missing.values() for text in each)):
        release_connection()
        vectors = dict(zip(texts, embedder.embed(texts, API_SECONDS), strict=True))
        keep_only_index_of(model_id, len(vectors[texts[0]]))
        for (tool_id, kind, digest), (main, *name) in missing.items():
            vector = unit(vectors[main] + NAME_SHARE * vectors[name[0]]) if name else vectors[main]
            new.append(
                ToolVector(tool_id=tool_id, model=model_id, kind=kind, digest=digest, vector=vector)
            )
    with transaction.atomic():
        PortalState.lock()
        # A tool that changed meanwhile stays due, and one that went gets nothing.
        now = set(
            Tool.objects.filter(pk__in=[tool.pk for tool in tools]).values_list("pk", "changed_at")
        )
        done = {tool.pk for tool in tools if (tool.pk, tool.changed_at) in now}
        rows.filter(tool__in=done).exclude(
            pk__in=[have[key] for key in wanted.keys() & have.keys()]
        ).delete()
        ToolVector.objects.bulk_create(vector for vector in new if vector.tool_id in done)
        Tool.objects.filter(pk__in=done).update(embedded_with=model_id)
    return True


def _stale_lessons(model_id: str) -> QuerySet[LearnedQuery]:
    return LearnedQuery.objects.filter(Q(model__lt=model_id) | Q(model__gt=model_id))


def _embed_lessons(embedder: Embedder, model_id: str) -> bool:
    lessons = list(_stale_lessons(model_id).defer("vector").order_by()[:BATCH])
    if not lessons:
        return False
    release_connection()
    vectors = embedder.embed([lesson.query for lesson in lessons], API_SECONDS)
    with transaction.atomic():
        PortalState.lock()
        for lesson, vector in zip(lessons, vectors, strict=True):
            if LearnedQuery.objects.filter(pk=lesson.pk).delete()[0]:
                lesson.pk, lesson.model, lesson.vector = None, model_id, vector
                lesson.save(force_insert=True)
    return True
