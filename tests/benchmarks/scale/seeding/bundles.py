"""Running the imported bundles' first syncs, and storing their vectors and past syncs."""

import re
import time
from datetime import timedelta
from functools import cache

from django.db import connection, transaction
from django.utils import timezone

from registry import tasks
from registry.models import Bundle, SyncJob, Tool, ToolVector
from registry.search.embedders import unit
from registry.search.jobs import ensure_index
from registry.search.model import current_model

# Nearly as many as a portal keeps for each bundle.
PAST_SYNCS = 90
SYNC_INTERVAL = timedelta(minutes=5)
# Enough to download the model.
MODEL_SECONDS = 600
NAME_WEIGHT = 4
BATCH_SIZE = 500


def seed(plan):
    for job_id in list(SyncJob.objects.values_list("pk", flat=True)):
        tasks.sync(job_id)
    while SyncJob.objects.filter(finished_at=None).exists():
        time.sleep(0.1)
    failed = SyncJob.objects.exclude(status="published").first()
    assert failed is None, failed.problems
    store_past_syncs()
    store_vectors()
    if connection.vendor == "postgresql":
        connection.cursor().execute("SET maintenance_work_mem = '512MB'")
    ensure_index()


@transaction.atomic
def store_past_syncs():
    bundles = list(Bundle.objects.all())
    for age in range(PAST_SYNCS, 0, -1):
        moment = timezone.now() - age * SYNC_INTERVAL
        times = dict.fromkeys(("created_at", "started_at", "finished_at"), moment)
        SyncJob.objects.bulk_create(
            SyncJob(
                bundle=bundle,
                status="unchanged",
                trigger="schedule",
                tool_count=bundle.tool_count,
                snapshot_id=bundle.published_id,
                attempts=1,
                **times,
            )
            for bundle in bundles
        )


@transaction.atomic
def store_vectors():
    """Give each tool the sum of its words' vectors, since embedding every tool takes minutes.

    Similar tools are still near each other, which matters to the cost of an index.
    """
    model = current_model()
    embedder = model.embedder(MODEL_SECONDS)

    @cache
    def vector_of(word):
        return embedder.embed([word], MODEL_SECONDS)[0]

    def sum_of_words(text):
        return sum(map(vector_of, re.findall("[a-z]{3,}", text.lower())))

    rows = []
    for tool_id, name, description in Tool.objects.values_list("pk", "name", "description"):
        vector = unit(NAME_WEIGHT * sum_of_words(name) + sum_of_words(description))
        for kind in (ToolVector.Kind.HYBRID, ToolVector.Kind.CLASSIC):
            rows.append(
                ToolVector(tool_id=tool_id, model=model.choice.id, kind=kind, vector=vector)
            )
    ToolVector.objects.bulk_create(rows, BATCH_SIZE)
    Tool.objects.update(embedded_with=model.choice.id)
