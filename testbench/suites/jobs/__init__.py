"""Running stored suites in Celery: on request, on a schedule, and for change control."""
