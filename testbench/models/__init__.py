from testbench.models.environments import Environment
from testbench.models.suites import Suite, SuiteRun
from testbench.models.tabs import SavedConnection, Tab

__all__ = ["Environment", "SavedConnection", "Suite", "SuiteRun", "Tab"]
