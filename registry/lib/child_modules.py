"""Running one of the product's own modules in a child process."""

import os
import sys
from pathlib import Path


def command_for(module: str) -> list[str]:
    # -P keeps the working directory's files from shadowing modules.
    return [sys.executable, "-P", "-m", module]


def environment() -> dict[str, str]:
    """Let the child import the product, even from a clone that is not installed."""
    package_folder = str(Path(__file__).parents[2])
    import_path = os.pathsep.join(filter(None, [package_folder, os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": import_path}
