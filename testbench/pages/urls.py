"""The URLs of the Test Bench's pages, under /bench/."""

from functools import partial

from django.urls import path

from registry.api.urls import with_optional_slash
from testbench.pages import (
    apps,
    call_form,
    checks,
    code,
    connections,
    console,
    fuzz,
    history,
    live_log,
    runs,
    save_as_test,
    save_as_tool,
    save_search,
    semantic_router,
    suite_runs,
    suites,
    tools_resources_prompts,
    variables,
)
from testbench.playground.pages import urls as playground_urls

app_name = "bench"

_tools_panel = partial(tools_resources_prompts.show_panel, panel="tools")
_resources_panel = partial(tools_resources_prompts.show_panel, panel="resources")
_prompts_panel = partial(tools_resources_prompts.show_panel, panel="prompts")

urlpatterns = [
    *with_optional_slash("bench", tools_resources_prompts.redirect_to_tools),
    *with_optional_slash("bench/tools", _tools_panel, "tools"),
    *with_optional_slash("bench/resources", _resources_panel, "resources"),
    *with_optional_slash("bench/prompts", _prompts_panel, "prompts"),
    *with_optional_slash("bench/router", semantic_router.show_panel, "router"),
    *with_optional_slash("bench/code", code.show_panel, "code"),
    *with_optional_slash("bench/console", console.show_panel, "console"),
    *with_optional_slash("bench/logs", live_log.show_panel, "logs"),
    *playground_urls.urlpatterns,
    *with_optional_slash("bench/checks", checks.show_panel, "checks"),
    *with_optional_slash("bench/fuzz", fuzz.show_panel, "fuzz"),
    *with_optional_slash("bench/suites", suites.show_panel, "suites"),
    *with_optional_slash("bench/history", history.show_panel, "history"),
    *with_optional_slash("bench/variables", variables.show_panel, "variables"),
    path("bench/entries", tools_resources_prompts.list_entries, name="entries"),
    path("bench/form/edit", call_form.redraw, name="edit"),
    path("bench/form/send", call_form.send, name="send"),
    path("bench/form/complete", call_form.complete, name="complete"),
    path("bench/form/curl", call_form.copy_as_curl, name="curl"),
    path("bench/code/run", code.run, name="code-run"),
    path("bench/console/preset", console.fill_in_preset, name="preset"),
    path("bench/console/send", console.send, name="console-send"),
    path("bench/checks/start", checks.start, name="check"),
    path("bench/fuzz/start", fuzz.start, name="fuzz-start"),
    path("bench/runs/<uuid:run_id>/save-finding", fuzz.save_finding, name="save-finding"),
    path("bench/router/save-as-test", save_search.save, name="save-search"),
    path("bench/suites/save", suites.save, name="suite-save"),
    path("bench/suites/delete", suites.delete, name="suite-delete"),
    path("bench/suites/export", suites.export, name="suite-export"),
    path("bench/suites/start", suite_runs.start, name="suite-start"),
    path("bench/suites/runs/<number:run_id>", suite_runs.watch, name="suite-run"),
    path("bench/suites/runs/<number:run_id>/cancel", suite_runs.cancel, name="suite-cancel"),
    path("bench/history/save-as-test", save_as_test.save, name="save-as-test"),
    path("bench/history/save-as-tool", save_as_tool.save, name="save-as-tool"),
    path("bench/history/replay", history.replay, name="replay"),
    path("bench/history/share", history.share, name="share"),
    path("bench/runs/<uuid:run_id>", runs.watch, name="run"),
    path("bench/runs/<uuid:run_id>/cancel", runs.cancel, name="cancel"),
    path("bench/runs/<uuid:run_id>/redraw", runs.redraw_question, name="redraw"),
    path("bench/runs/<uuid:run_id>/answer", runs.answer_question, name="answer"),
    path("bench/runs/<uuid:run_id>/response", runs.download_response, name="download"),
    path("bench/apps/start", apps.start_for_run, name="app-start"),
    path("bench/runs/<uuid:run_id>/outcome", apps.take_outcome, name="app-outcome"),
    path("bench/apps/frame", apps.show_frame, name="app-frame"),
    path("bench/apps/request", apps.send_request, name="app-request"),
    path("bench/variables/save", variables.save, name="environment-save"),
    path("bench/variables/delete", variables.delete, name="environment-delete"),
    path("bench/variables/choose", variables.choose, name="environment-choose"),
    path("bench/tabs/new", connections.new_tab, name="tab-new"),
    path("bench/tabs/close", connections.close_tab, name="tab-close"),
    path("bench/tabs/keep", connections.autosave, name="tab-keep"),
    path("bench/tabs/connect", connections.connect, name="connect"),
    path("bench/tabs/disconnect", connections.disconnect, name="disconnect"),
    path("bench/tabs/sign-out", connections.sign_out, name="tab-sign-out"),
    path("bench/tabs/states", connections.list_states, name="tab-states"),
    path("bench/tabs/save", connections.save, name="tab-save"),
    path("bench/tabs/forget", connections.delete_saved, name="tab-forget"),
    path("bench/tabs/register", connections.register_as_bundle, name="register"),
]
