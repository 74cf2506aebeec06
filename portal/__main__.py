"""The entry point of `toolwharf` and `python -m portal`."""

import gc
import sys

from registry.lib.environment import StartError
from registry.lib.storage_faults import storage_fault
from registry.secrets.encryption import UnreadableSecret

# Python's default of 700 new objects keeps collecting the calls that are in flight, which costs a
# quarter to half of the call rate. With many more, each collection would stall the calls.
GC_THRESHOLDS = (10_000, 4, 100)
# A call waits this long for a busy thread each time that it wakes. Python's default is 5 ms.
SWITCH_SECONDS = 0.001


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(*GC_THRESHOLDS)
    sys.setswitchinterval(SWITCH_SECONDS)
    # Imported only now, since the default thresholds make imports a third slower.
    from portal.cli.main import app

    # The modules live to the end, so no collection need walk them, not even the one at exit.
    gc.freeze()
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
