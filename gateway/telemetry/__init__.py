"""What operators watch: metrics, traces and the live log."""
