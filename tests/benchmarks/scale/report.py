"""The benchmark's lines: two figures, their ratio, the target, and whether it is met."""

import sys
import time

_started = time.monotonic()


def say(text):
    """Tell of progress, apart from the figures."""
    print(f"[{time.monotonic() - _started:4.0f} s] {text}", file=sys.stderr, flush=True)


def _shown(figure, unit):
    if figure is None:
        return ""
    decimals = 0 if abs(figure) >= 100 else 1 if abs(figure) >= 10 else 2
    return f"{figure:,.{decimals}f} {unit}"


class Report:
    def __init__(self):
        self.missed = []
        self.met_count = 0
        self.database = ""

    def heading(self, title, first, second):
        print(f"\n{f'{title} ({self.database})':62} {first:>12} {second:>12}   ratio  target")

    def note(self, text):
        print(f"  {text}", flush=True)

    def line(self, what, first, second, unit, *, ratio=None, target="", is_met=None):
        """The ratio is the second figure over the first, unless it is given."""
        if ratio is None and first is not None and first > 0:
            ratio = second / first
        figures = f"{_shown(first, unit):>12} {_shown(second, unit):>12}"
        verdict = {None: "", True: "met", False: "MISSED"}[is_met]
        text = f"  {what:60} {figures} {_shown(ratio, ''):>8} {target:24} {verdict}".rstrip()
        print(text, flush=True)
        if is_met:
            self.met_count += 1
        elif target:
            self.missed.append(f"{self.database:10}{text}")

    def at_most_times(self, what, first, second, unit, factor):
        is_met = second <= factor * first
        self.line(what, first, second, unit, target=f"at most {factor} x", is_met=is_met)

    def summary(self):
        print(
            f"\nTargets met: {self.met_count}. Missed: {len(self.missed)}.", *self.missed, sep="\n"
        )
