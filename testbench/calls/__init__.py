"""Making one call by hand: what can be called, its arguments, and its result."""
