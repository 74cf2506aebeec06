"""The tables of the Test Bench and its Playground."""

from testbench.models.conversations import Conversation, StoredTurn, SystemPrompt
from testbench.models.environments import Environment
from testbench.models.example_jobs import ExampleJob
from testbench.models.planner_rules import PlannerRule
from testbench.models.providers import ChatModel, Provider
from testbench.models.suites import Suite, SuiteRun
from testbench.models.tabs import SavedConnection, Tab

__all__ = [
    "ChatModel",
    "Conversation",
    "Environment",
    "ExampleJob",
    "PlannerRule",
    "Provider",
    "SavedConnection",
    "StoredTurn",
    "Suite",
    "SuiteRun",
    "SystemPrompt",
    "Tab",
]
