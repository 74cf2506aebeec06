"""The Test Bench's REST API: the test API, History, the Playground's chat API, and suites."""
