from registry.api.urls import COLLECTION, ROW, both
from testbench.api.calls import PromptView, ResourceView, ToolView
from testbench.api.chat import ChatView
from testbench.api.history import CallListView, CallView, ReplayView
from testbench.api.lists import PromptListView, ResourceListView, ToolListView
from testbench.api.search import SemanticSearchView
from testbench.api.suites import RunView, StartView, SuiteViewSet

urlpatterns = [
    *both("test/call", ToolView.as_view()),
    *both("test/call-tool", ToolView.as_view()),
    *both("test/resources/read", ResourceView.as_view()),
    *both("test/prompts/get", PromptView.as_view()),
    *both("test/tools", ToolListView.as_view()),
    *both("test/prompts", PromptListView.as_view()),
    *both("test/resources", ResourceListView.as_view()),
    *both("test/semantic-search", SemanticSearchView.as_view()),
    *both("calls", CallListView.as_view()),
    *both("calls/<str:id>", CallView.as_view()),
    *both("calls/<str:id>/replay", ReplayView.as_view()),
    *both("agent/chat", ChatView.as_view()),
    *both("suites", SuiteViewSet.as_view(COLLECTION)),
    *both("suites/<number:id>", SuiteViewSet.as_view(ROW)),
    *both("suites/<number:id>/runs", StartView.as_view()),
    *both("runs/<number:id>", RunView.as_view()),
]
