"""What happens to a test that needs something that this machine cannot get."""

import os

import pytest


def skip_or_fail(reason):
    """A visible skip on a developer's machine, and a failure in CI."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
