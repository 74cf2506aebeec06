"""Refusing to save over a row that has changed since its form, or the form's draft, was begun.

The form has `{% include "testbench/stamp.html" with row=... %}`.
"""

from django.db.models import Model

from registry.forms.stale import STAMP, refusal_if_stale, stamp_of
from testbench.pages.visits import Visit
from testbench.refusals import Stale


def refuse_if_stale(visit: Visit, row: Model) -> None:
    """Call this before the row is changed. What was typed stays, and the next Save overwrites."""
    if row.pk and (refusal := refusal_if_stale(row, visit.form.get(STAMP, ""))):
        advice = (
            "Save again to overwrite that change, or press Discard to drop your edits and see it."
        )
        raise Stale(f"{refusal} {advice}", stamp_of(row))
