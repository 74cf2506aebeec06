"""The entry point of `toolwharf` and `python -m portal`."""

import sys

from portal.cli.main import app
from registry.lib.environment import StartError
from registry.secrets.encryption import UnreadableSecret


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="toolwharf")
    except (StartError, UnreadableSecret) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
