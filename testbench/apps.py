"""The Test Bench as a Django app. It has a bundle's suites test each change that is held."""

from django.apps import AppConfig


class TestbenchConfig(AppConfig):
    name = "testbench"
    verbose_name = "Test Bench"

    def ready(self) -> None:
        # These import models, so they must wait until Django is set up.
        from registry.changes.publishing import snapshot_held
        from testbench.suites.jobs.change_control import test_held_snapshot

        snapshot_held.connect(test_held_snapshot)
