"""Long results: an agent gets the start of one, and reads on in parts. See docs/context.md."""
