from django.http import HttpResponse

from testbench.pages.panes import render_panel
from testbench.pages.visits import Visit, bench_view


@bench_view("GET")
def logs(visit: Visit) -> HttpResponse:
    """The terminal is docked below every panel. Here it gets the whole height."""
    return render_panel(visit, "logs")
