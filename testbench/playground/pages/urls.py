"""The URLs of the Playground's pages, which the Test Bench's URLs include."""

from django.urls import path

from registry.api.urls import with_optional_slash
from testbench.playground.pages import (
    approvals,
    apps,
    conversations,
    insertions,
    messages,
    save_ask,
    system_prompts,
)

urlpatterns = [
    *with_optional_slash("bench/playground", conversations.show_panel, "playground"),
    path("bench/playground/send", messages.send, name="chat"),
    path("bench/playground/switches", conversations.tool_switches, name="switches"),
    path("bench/playground/allowed", approvals.show_allowed, name="allowed"),
    path("bench/playground/take-back", approvals.take_back, name="take-back"),
    path("bench/playground/app", apps.start_for_call, name="playground-app"),
    path("bench/playground/delete", conversations.delete, name="conversation-delete"),
    path("bench/playground/inserting", insertions.choose, name="inserting"),
    path("bench/playground/insert", insertions.insert, name="insert"),
    path("bench/playground/test", save_ask.show_form, name="ask-form"),
    path("bench/playground/save-as-test", save_ask.save, name="save-ask"),
    path("bench/system-prompts/save", system_prompts.save, name="system-save"),
    path("bench/system-prompts/delete", system_prompts.delete, name="system-delete"),
    path("bench/system-prompts/export", system_prompts.export, name="system-export"),
    path("bench/system-prompts/import", system_prompts.import_file, name="system-import"),
]
