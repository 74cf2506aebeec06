"""A small company beside one ten times as large. `__main__` says how to run it."""
