from testbench.models.environments import Environment
from testbench.models.tabs import SavedConnection, Tab

__all__ = ["Environment", "SavedConnection", "Tab"]
