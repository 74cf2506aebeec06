from registry.api.urls import COLLECTION, ROW, with_optional_slash
from testbench.api.calls import PromptView, ResourceView, ToolView
from testbench.api.history import CallListView, CallView, ReplayView
from testbench.api.lists import PromptListView, ResourceListView, ToolListView
from testbench.api.playground import ChatView
from testbench.api.semantic_router import SemanticSearchView
from testbench.api.suites import RunView, StartView, SuiteViewSet

urlpatterns = [
    *with_optional_slash("test/call", ToolView.as_view()),
    *with_optional_slash("test/call-tool", ToolView.as_view()),
    *with_optional_slash("test/resources/read", ResourceView.as_view()),
    *with_optional_slash("test/prompts/get", PromptView.as_view()),
    *with_optional_slash("test/tools", ToolListView.as_view()),
    *with_optional_slash("test/prompts", PromptListView.as_view()),
    *with_optional_slash("test/resources", ResourceListView.as_view()),
    *with_optional_slash("test/semantic-search", SemanticSearchView.as_view()),
    *with_optional_slash("calls", CallListView.as_view()),
    *with_optional_slash("calls/<str:id>", CallView.as_view()),
    *with_optional_slash("calls/<str:id>/replay", ReplayView.as_view()),
    *with_optional_slash("agent/chat", ChatView.as_view()),
    *with_optional_slash("suites", SuiteViewSet.as_view(COLLECTION)),
    *with_optional_slash("suites/<number:id>", SuiteViewSet.as_view(ROW)),
    *with_optional_slash("suites/<number:id>/runs", StartView.as_view()),
    *with_optional_slash("runs/<number:id>", RunView.as_view()),
]
