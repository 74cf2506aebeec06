"""The entry point of `toolwharf` and `python -m portal`."""

import gc
import sys

from portal.cli.main import app
from registry.lib.environment import StartError
from registry.lib.storage_faults import storage_fault
from registry.secrets.encryption import UnreadableSecret

# Python's default of 700 new objects keeps collecting the calls that are in flight, which costs a
# quarter to half of the call rate. docs/performance.md has the measurement.
GC_THRESHOLD = 50_000


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(GC_THRESHOLD)
    try:
        app(arguments, prog_name="toolwharf")
    except (StartError, UnreadableSecret) as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        if fault := storage_fault(error):
            sys.exit(f"Error: The command could not finish, since {fault.cause}.")
        raise


if __name__ == "__main__":
    main()
