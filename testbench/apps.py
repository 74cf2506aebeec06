from django.apps import AppConfig


class TestbenchConfig(AppConfig):
    name = "testbench"
    verbose_name = "Test Bench"

    def ready(self) -> None:
        from registry.changes.publishing import snapshot_held
        from testbench.suites.jobs.gating import test_candidate

        snapshot_held.connect(test_candidate)
