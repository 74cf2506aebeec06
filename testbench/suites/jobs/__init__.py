"""What Celery does for the bench: running stored suites."""
