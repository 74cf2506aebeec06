"""Reading the totals of the calls that a caller may see, from the roll-ups."""

from datetime import datetime
from functools import reduce
from operator import or_

from django.db.models import Q, QuerySet

from gateway.models import CallRollup, visible_calls
from gateway.records.rollups import MINUTE, Unit
from registry.access.decisions import Access

Level = CallRollup.Level


def rollups_open_to(
    access: Access, level: Level, unit: Unit, starts: list[datetime], among: Q | None = None
) -> QuerySet[CallRollup]:
    """Select rows that count each visible call of the units that begin at `starts` once.

    They may be finer than the level and the unit, so the reader must add them up. `among` narrows
    them by the columns of the level.
    """
    if not access.may_read_all_calls():
        level = Level.CALLER
    # With each start named, the index can go on to the bundle.
    folded = Q(level=level, unit=unit.name, start__in=starts)
    fresh = Q(
        level=Level.FRESH,
        unit=MINUTE.name,
        start__gte=starts[0],
        start__lt=starts[-1] + unit.length,
    )
    # Each alternative is spelled out in full, since only then does SQLite use an index for each.
    alternatives = [
        rows & visible & (among or Q())
        for rows in (folded, fresh)
        for visible in visible_calls(access)
    ]
    return CallRollup.objects.filter(reduce(or_, alternatives))
