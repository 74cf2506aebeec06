"""Template tags and filters for the Test Bench's pages."""
