"""The Logs panel, which gives the live log the whole height. It is docked below every panel."""

from django.http import HttpResponse

from testbench.pages.decorators import bench_view
from testbench.pages.panes import render_panel
from testbench.pages.visits import Visit


@bench_view("GET")
def show_panel(visit: Visit) -> HttpResponse:
    return render_panel(visit, "logs")
