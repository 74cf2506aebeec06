"""Scripts that store a company in bulk, in the order of SCRIPTS.

Each runs in `toolwharf manage shell`, and so with the models of the portal that it seeds, which
may be another checkout's. That is why they import nothing from the tests.
"""

from pathlib import Path

SCRIPTS = [Path(__file__).with_name(f"{name}.py") for name in ("bundles", "callers", "records")]
