"""Finding the nearest tools: with NumPy in the embedded mode, and with pgvector in production."""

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
VECTOR_AS_TEXT = Cast("vector", TextField())
# HNSW finds the nearest of all tools, and the filter comes after. For a caller who may use less
# than this share of them, comparing with each allowed tool is both exact and quicker.
MIN_SHARE_FOR_HNSW = 0.25
MAX_FROM_HNSW = 1000
# In memory, it is quicker to pick a smaller catalog's vectors out than to compare with them all.
MIN_SHARE_FOR_ALL_ROWS = 0.5


def from_text(text: str) -> Floats:
    return np.fromstring(text[1:-1], np.float32, sep=",")


def to_text(vector: Floats) -> str:
    numbers = ",".join(f"{number:.6g}" for number in vector.tolist())
    return f"[{numbers}]"


def _indexable_type(dimensions: int) -> str | None:
    """Choose the type for an HNSW index. Returns None if there are too many dimensions for one."""
    if dimensions <= 2000:
        return "vector"
    if dimensions <= 4000:
        return "halfvec"
    return None


def keep_only_index_of(model_id: str, dimensions: int) -> None:
    """On PostgreSQL, create this model's HNSW index and drop those of other models."""
    if connection.vendor != "postgresql":
        return
    vector_type = _indexable_type(dimensions)
    name = f"{TABLE}_hnsw_{model_id}"
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT indexname FROM pg_indexes WHERE indexname LIKE %s", [f"{TABLE}_hnsw_%"]
        )
        existing = {row[0] for row in cursor.fetchall()}
        for other in existing - {name}:
            cursor.execute(f"DROP INDEX IF EXISTS {connection.ops.quote_name(other)}")
        if vector_type and name not in existing:
            cursor.execute(
                f"CREATE INDEX IF NOT EXISTS {name} ON {TABLE} "
                f"USING hnsw ((vector::{vector_type}({dimensions})) {vector_type}_cosine_ops) "
                "WHERE model = %s AND kind = 'hybrid'",
                [model_id],
            )


class MemoryVectors:
    """One kind of vector of every tool, read once and then only as rows are added."""

    def __init__(self, model_id: str, kind: str) -> None:
        self._rows = ToolVector.objects.filter(model=model_id, kind=kind)
        self._lock = threading.Lock()
        self._read_up_to = 0
        # How many vectors were left when those of deleted tools were last dropped.
        self._count_after_check = 0
        # The tools' IDs and their vectors, as a pair that a search reads without the lock.
        self._table: tuple[Any, Floats] = np.zeros(0, np.int64), np.zeros((0, 0), np.float32)

    def cosines(self, index: ToolIndex, vector: Floats, newest_id: int) -> Floats:
        if newest_id != self._read_up_to:
            with self._lock:
                self._read_new(newest_id)
        tool_ids, matrix = self._table
        if matrix.shape[1] != len(vector):
            return np.full(len(index.tools), np.nan, np.float32)
        if len(index.tools) < len(tool_ids) * MIN_SHARE_FOR_ALL_ROWS:
            rows = np.minimum(np.searchsorted(tool_ids, index.tool_ids), len(tool_ids) - 1)
            tool_ids = tool_ids[rows]
            matrix = matrix[rows]
        # Not the @ operator, whose threads would spin on cores that calls need.
        return index.by_position(tool_ids, np.einsum("ij,j->i", matrix, vector), np.nan)

    def _read_new(self, newest_id: int) -> None:
        new_rows = self._rows.filter(pk__gt=self._read_up_to).order_by("pk")
        texts = new_rows.values_list("tool", VECTOR_AS_TEXT)
        added = {tool_id: from_text(text) for tool_id, text in texts}
        if added:
            # An API may change its vectors' size under one model's name. The newest size is kept.
            size = len(list(added.values())[-1])
            added = {tool_id: vector for tool_id, vector in added.items() if len(vector) == size}
            old_ids, old_matrix = self._table
            is_kept = ~np.isin(old_ids, list(added)) & (old_matrix.shape[1] == size)
            # The vectors of deleted tools do no harm, so they are looked for only now and then.
            if len(old_ids) > 2 * self._count_after_check:
                is_kept &= np.isin(old_ids, list(self._rows.values_list("tool", flat=True)))
                self._count_after_check = int(np.count_nonzero(is_kept))
            ids = np.concatenate([old_ids[is_kept], list(added)])
            matrix = np.vstack([old_matrix[is_kept].reshape(-1, size), *added.values()])
            order = np.argsort(ids)
            self._table = ids[order], matrix[order]
        self._read_up_to = newest_id


class PostgresVectors:
    """Compares one query's vector with the stored ones, inside PostgreSQL."""

    def __init__(self, model_id: str, kind: str, vector: Floats) -> None:
        type_name = _indexable_type(len(vector)) or "vector"
        vector_type = f"{type_name}({len(vector)})"
        self._parameters = {"model": model_id, "kind": kind, "query": to_text(vector)}
        distance = f"vector::{vector_type} <=> %(query)s::{vector_type}"
        rows = f"SELECT tool_id, {distance} AS distance FROM {TABLE}"
        rows += " WHERE model = %(model)s AND kind = %(kind)s"
        self._sql_by_ids = f"{rows} AND tool_id = ANY(%(ids)s::bigint[])"
        self._sql_nearest = f"{rows} ORDER BY distance LIMIT %(count)s"

    def cosines(
        self, index: ToolIndex, among: Positions, wanted: Positions, count: int, tool_count: int
    ) -> Floats:
        """Find the cosines of the wanted tools, and of the `count` nearest among the allowed."""
        if not count:
            return self._query(index, self._sql_by_ids, wanted, 0)
        allowed_share = len(among) / max(tool_count, 1)
        if allowed_share >= MIN_SHARE_FOR_HNSW:
            fetch_count = min(int(count / min(allowed_share, 1)), MAX_FROM_HNSW)
            # Up to thousands of rows, the planner wrongly takes a scan for cheaper than the index.
            tuning = "SET LOCAL hnsw.ef_search = %(count)s; SET LOCAL enable_sort = off; "
            sql = f"{tuning}({self._sql_nearest}) UNION ALL {self._sql_by_ids}"
            cosines = self._query(index, sql, wanted, fetch_count)
            # The nearest may all be tools that the caller cannot use.
            if np.count_nonzero(~np.isnan(cosines[among])) >= min(count, len(among)):
                return cosines
        return self._query(index, self._sql_by_ids, among, 0)

    def _query(self, index: ToolIndex, sql: str, positions: Positions, count: int) -> Floats:
        tool_ids = index.tool_ids[positions].tolist()
        array_literal = "{" + ",".join(map(str, tool_ids)) + "}"
        with connection.cursor() as cursor:
            cursor.execute(sql, {**self._parameters, "ids": array_literal, "count": count})
            # Skip the results of the SET statements.
            while cursor.nextset():
                pass
            rows = np.array(cursor.fetchall(), np.float64).reshape(-1, 2)
        found_ids = rows[:, 0].astype(np.int64)
        distances = rows[:, 1]
        return index.by_position(found_ids, 1 - distances, default=np.nan)
