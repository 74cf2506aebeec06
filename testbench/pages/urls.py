from functools import partial

from django.urls import path

from registry.api.urls import both
from testbench.pages import (
    browsing,
    console,
    environments,
    forms,
    history,
    logs,
    router,
    runs,
    tabs,
)

app_name = "bench"

urlpatterns = [
    *both("bench", browsing.start),
    *both("bench/tools", partial(browsing.browse, panel="tools"), "tools"),
    *both("bench/resources", partial(browsing.browse, panel="resources"), "resources"),
    *both("bench/prompts", partial(browsing.browse, panel="prompts"), "prompts"),
    *both("bench/router", router.router, "router"),
    *both("bench/console", console.console, "console"),
    *both("bench/logs", logs.logs, "logs"),
    *both("bench/history", history.calls, "history"),
    *both("bench/variables", environments.variables, "variables"),
    path("bench/entries", browsing.entries, name="entries"),
    path("bench/form/edit", forms.edit, name="edit"),
    path("bench/form/send", forms.send, name="send"),
    path("bench/form/complete", forms.complete, name="complete"),
    path("bench/form/curl", forms.curl, name="curl"),
    path("bench/console/preset", console.preset, name="preset"),
    path("bench/console/send", console.send, name="console-send"),
    path("bench/history/replay", history.replay, name="replay"),
    path("bench/history/share", history.share, name="share"),
    path("bench/runs/<uuid:run_id>", runs.watch, name="run"),
    path("bench/runs/<uuid:run_id>/cancel", runs.cancel, name="cancel"),
    path("bench/runs/<uuid:run_id>/redraw", runs.redraw, name="redraw"),
    path("bench/runs/<uuid:run_id>/answer", runs.answer, name="answer"),
    path("bench/runs/<uuid:run_id>/response", runs.download, name="download"),
    path("bench/variables/save", environments.save, name="environment-save"),
    path("bench/variables/delete", environments.delete, name="environment-delete"),
    path("bench/variables/choose", environments.choose, name="environment-choose"),
    path("bench/tabs/new", tabs.new, name="tab-new"),
    path("bench/tabs/close", tabs.close, name="tab-close"),
    path("bench/tabs/keep", tabs.keep, name="tab-keep"),
    path("bench/tabs/connect", tabs.connect, name="connect"),
    path("bench/tabs/disconnect", tabs.disconnect, name="disconnect"),
    path("bench/tabs/states", tabs.states, name="tab-states"),
    path("bench/tabs/save", tabs.save, name="tab-save"),
    path("bench/tabs/forget", tabs.forget, name="tab-forget"),
    path("bench/tabs/register", tabs.register, name="register"),
]
