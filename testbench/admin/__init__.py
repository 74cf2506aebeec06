"""The Test Bench's pages in the admin. Importing a module registers its models."""

from testbench.admin import example_jobs, planner_rules, providers

__all__ = ["example_jobs", "planner_rules", "providers"]
