import pytest

from registry.protocol.failures import Unreachable
from registry.sources.base import Peer, SourceObserver
from registry.sources.spec import BundleSpec
from registry.sources.unusable import UnusableSource


async def test_resuming_a_task_names_the_bundles_fault():
    spec = BundleSpec("shop", "mcp", fault="its secret file is missing")
    with pytest.raises(Unreachable, match="its secret file is missing"):
        await UnusableSource(spec, None, SourceObserver()).resume_task("task", Peer())
