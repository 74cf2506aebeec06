"""The Python behind scripts/stack. The tests start their services with it too."""
