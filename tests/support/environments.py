"""Python programs that would not fit into the project's own environment."""

import subprocess
import sys
from pathlib import Path

from scripts import services


def environment(requirement, python=sys.executable):
    """The bin folder of a virtual environment with that package."""
    uv = Path(sys.executable).with_name("uv")

    def install(folder):
        print(f"Installing {requirement}", file=sys.stderr)
        subprocess.run([uv, "venv", "-q", "--python", python, folder / "env"], check=True)
        wanted = [requirement, "uvicorn[standard]"]
        subprocess.run(
            [uv, "pip", "install", "-q", "--compile-bytecode", "--python", folder / "env", *wanted],
            check=True,
        )

    return services.installed("python", requirement, install) / "env/bin"
