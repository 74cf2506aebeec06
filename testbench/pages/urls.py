from functools import partial

from django.urls import path

from registry.api.urls import with_optional_slash
from testbench.pages import (
    call_form,
    checks,
    connections,
    console,
    history,
    live_log,
    runs,
    save_as_test,
    semantic_router,
    suites,
    tools_resources_prompts,
    variables,
)
from testbench.playground.pages import conversations, insertions, messages, system_prompts

app_name = "bench"

urlpatterns = [
    *with_optional_slash("bench", tools_resources_prompts.start),
    *with_optional_slash(
        "bench/tools", partial(tools_resources_prompts.browse, panel="tools"), "tools"
    ),
    *with_optional_slash(
        "bench/resources", partial(tools_resources_prompts.browse, panel="resources"), "resources"
    ),
    *with_optional_slash(
        "bench/prompts", partial(tools_resources_prompts.browse, panel="prompts"), "prompts"
    ),
    *with_optional_slash("bench/router", semantic_router.router, "router"),
    *with_optional_slash("bench/console", console.console, "console"),
    *with_optional_slash("bench/logs", live_log.logs, "logs"),
    *with_optional_slash("bench/playground", conversations.playground, "playground"),
    *with_optional_slash("bench/checks", checks.checks, "checks"),
    *with_optional_slash("bench/suites", suites.suites, "suites"),
    *with_optional_slash("bench/history", history.calls, "history"),
    *with_optional_slash("bench/variables", variables.variables, "variables"),
    path("bench/entries", tools_resources_prompts.entries, name="entries"),
    path("bench/form/edit", call_form.edit, name="edit"),
    path("bench/form/send", call_form.send, name="send"),
    path("bench/form/complete", call_form.complete, name="complete"),
    path("bench/form/curl", call_form.curl, name="curl"),
    path("bench/console/preset", console.preset, name="preset"),
    path("bench/console/send", console.send, name="console-send"),
    path("bench/playground/send", messages.send, name="chat"),
    path("bench/playground/switches", conversations.switches, name="switches"),
    path("bench/playground/delete", conversations.delete, name="conversation-delete"),
    path("bench/playground/inserting", insertions.choose, name="inserting"),
    path("bench/playground/insert", insertions.insert, name="insert"),
    path("bench/system-prompts/save", system_prompts.save, name="system-save"),
    path("bench/system-prompts/delete", system_prompts.delete, name="system-delete"),
    path("bench/system-prompts/export", system_prompts.export, name="system-export"),
    path("bench/system-prompts/import", system_prompts.import_file, name="system-import"),
    path("bench/checks/start", checks.start, name="check"),
    path("bench/suites/save", suites.save, name="suite-save"),
    path("bench/suites/delete", suites.delete, name="suite-delete"),
    path("bench/suites/export", suites.export, name="suite-export"),
    path("bench/suites/start", suites.start, name="suite-start"),
    path("bench/suites/runs/<number:run_id>", suites.watch, name="suite-run"),
    path("bench/suites/runs/<number:run_id>/cancel", suites.cancel, name="suite-cancel"),
    path("bench/history/save-as-test", save_as_test.save, name="save-as-test"),
    path("bench/history/replay", history.replay, name="replay"),
    path("bench/history/share", history.share, name="share"),
    path("bench/runs/<uuid:run_id>", runs.watch, name="run"),
    path("bench/runs/<uuid:run_id>/cancel", runs.cancel, name="cancel"),
    path("bench/runs/<uuid:run_id>/redraw", runs.redraw, name="redraw"),
    path("bench/runs/<uuid:run_id>/answer", runs.answer, name="answer"),
    path("bench/runs/<uuid:run_id>/response", runs.download, name="download"),
    path("bench/variables/save", variables.save, name="environment-save"),
    path("bench/variables/delete", variables.delete, name="environment-delete"),
    path("bench/variables/choose", variables.choose, name="environment-choose"),
    path("bench/tabs/new", connections.new, name="tab-new"),
    path("bench/tabs/close", connections.close, name="tab-close"),
    path("bench/tabs/keep", connections.keep, name="tab-keep"),
    path("bench/tabs/connect", connections.connect, name="connect"),
    path("bench/tabs/disconnect", connections.disconnect, name="disconnect"),
    path("bench/tabs/sign-out", connections.sign_out, name="tab-sign-out"),
    path("bench/tabs/states", connections.states, name="tab-states"),
    path("bench/tabs/save", connections.save, name="tab-save"),
    path("bench/tabs/forget", connections.forget, name="tab-forget"),
    path("bench/tabs/register", connections.register, name="register"),
]
