"""Finding the nearest tools: with NumPy when embedded, and with pgvector in production."""

import threading
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import TextField
from django.db.models.functions import Cast

from registry.models import ToolVector
from registry.search.index import Positions, ToolIndex
from registry.search.keywords import Floats

TABLE = ToolVector._meta.db_table
AS_TEXT = Cast("vector", TextField())
# HNSW finds the nearest of all tools, and the filter comes after. For a caller who may use less
# than this share of them, comparing with each allowed tool is both exact and quicker.
MIN_SHARE_FOR_HNSW = 0.25
MAX_FROM_HNSW = 1000


def from_text(text: str) -> Floats:
    return np.fromstring(text[1:-1], np.float32, sep=",")


def to_text(vector: Floats) -> str:
    return f"[{','.join(['%.6g'] * len(vector)) % tuple(vector.tolist())}]"


def _indexable_type(dimensions: int) -> str | None:
    """HNSW takes up to 2,000 dimensions, or 4,000 at half precision."""
    return "vector" if dimensions <= 2000 else "halfvec" if dimensions <= 4000 else None


def keep_only_index_of(model_id: str, dimensions: int) -> None:
    kind, name = _indexable_type(dimensions), f"{TABLE}_hnsw_{model_id}"
    if connection.vendor != "postgresql":
        return
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT indexname FROM pg_indexes WHERE indexname LIKE %s", [f"{TABLE}_hnsw_%"]
        )
        existing = {row[0] for row in cursor.fetchall()}
        for other in existing - {name}:
            cursor.execute(f"DROP INDEX IF EXISTS {connection.ops.quote_name(other)}")
        if kind and name not in existing:
            cursor.execute(
                f"CREATE INDEX IF NOT EXISTS {name} ON {TABLE} "
                f"USING hnsw ((vector::{kind}({dimensions})) {kind}_cosine_ops) "
                "WHERE model = %s AND kind = 'hybrid'",
                [model_id],
            )


class MemoryVectors:
    """One kind of vector of every tool, read once and then only as rows are added."""

    def __init__(self, model_id: str, kind: str) -> None:
        self._rows = ToolVector.objects.filter(model=model_id, kind=kind)
        self._lock = threading.Lock()
        self._read_up_to = 0
        self._table: tuple[Any, Floats] = np.zeros(0, np.int64), np.zeros((0, 0), np.float32)

    def cosines(self, index: ToolIndex, vector: Floats, newest_id: int) -> Floats:
        if newest_id != self._read_up_to:
            with self._lock:
                self._read_new(newest_id)
        tool_ids, matrix = self._table
        if matrix.shape[1] != len(vector):
            return np.full(len(index.tools), np.nan, np.float32)
        # Not the @ operator, whose threads would spin on cores that calls need.
        return index.spread(tool_ids, np.einsum("ij,j->i", matrix, vector), np.nan)

    def _read_new(self, newest_id: int) -> None:
        new = self._rows.filter(pk__gt=self._read_up_to).order_by("pk").values_list("tool", AS_TEXT)
        if added := {tool_id: from_text(text) for tool_id, text in new}:
            still_there = set(self._rows.values_list("tool", flat=True))
            known = dict(zip(self._table[0].tolist(), self._table[1], strict=True)) | added
            size = len(next(reversed(added.values())))
            kept = sorted(tool for tool in still_there & known.keys() if len(known[tool]) == size)
            matrix = np.array([known[tool] for tool in kept], np.float32).reshape(len(kept), size)
            self._table = np.array(kept, np.int64), matrix
        self._read_up_to = newest_id


class PostgresVectors:
    def __init__(self, model_id: str, kind: str, vector: Floats) -> None:
        self._type = f"{_indexable_type(len(vector)) or 'vector'}({len(vector)})"
        self._parameters = {"model": model_id, "kind": kind, "query": to_text(vector)}
        distance = f"vector::{self._type} <=> %(query)s::{self._type}"
        rows = f"SELECT tool_id, {distance} AS distance FROM {TABLE}"
        rows += " WHERE model = %(model)s AND kind = %(kind)s"
        self._chosen = f"{rows} AND tool_id = ANY(%(ids)s::bigint[])"
        self._nearest = f"{rows} ORDER BY distance LIMIT %(count)s"

    def cosines(
        self, index: ToolIndex, among: Positions, wanted: Positions, count: int, total: int
    ) -> Floats:
        share = len(among) / max(total, 1)
        if count and share >= MIN_SHARE_FOR_HNSW:
            fetched = min(int(count / min(share, 1)), MAX_FROM_HNSW)
            # Up to thousands of rows, the planner wrongly takes a scan for cheaper than the index.
            tuning = "SET LOCAL hnsw.ef_search = %(count)s; SET LOCAL enable_sort = off; "
            found = self._run(
                index, f"{tuning}({self._nearest}) UNION ALL {self._chosen}", wanted, fetched
            )
            # The nearest may all be tools that the caller cannot use.
            if np.count_nonzero(~np.isnan(found[among])) >= min(count, len(among)):
                return found
        return self._run(index, self._chosen, among if count else wanted, 0)

    def _run(self, index: ToolIndex, sql: str, positions: Positions, count: int) -> Floats:
        ids = f"{{{','.join(map(str, index.tool_ids[positions].tolist()))}}}"
        with connection.cursor() as cursor:
            cursor.execute(sql, {**self._parameters, "ids": ids, "count": count})
            while cursor.nextset():
                pass
            rows = np.array(cursor.fetchall(), np.float64).reshape(-1, 2)
        return index.spread(rows[:, 0].astype(np.int64), 1 - rows[:, 1], np.nan)
