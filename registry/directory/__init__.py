"""The configuration that calls need, held in memory by each process."""
