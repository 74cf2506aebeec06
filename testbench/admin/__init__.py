"""The Playground's pages in the admin. Importing a module registers its models."""

from testbench.admin import planner_rules, providers

__all__ = ["planner_rules", "providers"]
