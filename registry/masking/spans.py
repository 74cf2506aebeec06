"""What the detectors have in common."""

from collections.abc import Callable, Iterable

# The start and the end of a piece of a text.
Span = tuple[int, int]
Detector = Callable[[str], Iterable[Span]]

# A pattern for what may stand between two groups of digits: a space, a dot or a hyphen.
GAP = r"[ .\u00a0\u202f\u2010-\u2013-]"
