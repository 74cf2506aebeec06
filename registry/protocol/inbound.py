"""The SDK's rules for a modern request's headers and envelope, without the rest of the SDK.

They need only `mcp_types`. Importing them by name would first run `mcp/__init__.py`, which loads
the SDK's client and server: a fifth of the portal's start.
"""

import sys
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp.shared import inbound as inbound
else:
    _path = Path(find_spec("mcp").origin).with_name("shared") / "inbound.py"
    _spec = spec_from_file_location(f"{__name__}.rules", _path)
    inbound = sys.modules[_spec.name] = module_from_spec(_spec)
    _spec.loader.exec_module(inbound)
