"""The URLs of the Test Bench's API, under /api/."""

from registry.api.urls import COLLECTION, ROW, with_optional_slash
from testbench.api.calls import CallToolView, GetPromptView, ReadResourceView
from testbench.api.example_jobs import ExampleJobViewSet
from testbench.api.fuzz import FuzzView
from testbench.api.history import CallDetailView, CallListView, ReplayView
from testbench.api.lists import PromptListView, ResourceListView, ToolListView
from testbench.api.playground import ChatView
from testbench.api.providers import ProviderViewSet
from testbench.api.recordings import RecordingView
from testbench.api.semantic_router import SemanticSearchView
from testbench.api.suite_runs import SuiteRunListView, SuiteRunView
from testbench.api.suites import SuiteViewSet

urlpatterns = [
    *with_optional_slash("test/call", CallToolView.as_view()),
    *with_optional_slash("test/call-tool", CallToolView.as_view()),
    *with_optional_slash("test/resources/read", ReadResourceView.as_view()),
    *with_optional_slash("test/prompts/get", GetPromptView.as_view()),
    *with_optional_slash("test/tools", ToolListView.as_view()),
    *with_optional_slash("test/prompts", PromptListView.as_view()),
    *with_optional_slash("test/resources", ResourceListView.as_view()),
    *with_optional_slash("test/semantic-search", SemanticSearchView.as_view()),
    *with_optional_slash("test/fuzz", FuzzView.as_view()),
    *with_optional_slash(
        "portal/bundles/<id:bundleId>/recording", RecordingView.as_view(), "api-recording"
    ),
    *with_optional_slash("calls", CallListView.as_view(), "api-calls"),
    *with_optional_slash("calls/<str:id>", CallDetailView.as_view()),
    *with_optional_slash("calls/<str:id>/replay", ReplayView.as_view()),
    *with_optional_slash("agent/chat", ChatView.as_view()),
    *with_optional_slash("portal/example-jobs", ExampleJobViewSet.as_view(COLLECTION)),
    *with_optional_slash(
        "portal/example-jobs/<number:id>", ExampleJobViewSet.as_view({"get": "retrieve"})
    ),
    *with_optional_slash(
        "portal/example-jobs/<number:id>/cancel", ExampleJobViewSet.as_view({"post": "cancel"})
    ),
    *with_optional_slash("portal/providers", ProviderViewSet.as_view(COLLECTION)),
    *with_optional_slash("portal/providers/<text:name>", ProviderViewSet.as_view(ROW)),
    *with_optional_slash("suites", SuiteViewSet.as_view(COLLECTION)),
    *with_optional_slash("suites/<number:id>", SuiteViewSet.as_view(ROW)),
    *with_optional_slash("suites/<number:id>/runs", SuiteRunListView.as_view()),
    *with_optional_slash("runs/<number:id>", SuiteRunView.as_view()),
]
