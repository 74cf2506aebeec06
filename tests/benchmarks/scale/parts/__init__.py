"""The benchmark's parts. Each module's `measure(run)` prints its lines."""
