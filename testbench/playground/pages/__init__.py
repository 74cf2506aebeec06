"""The Playground's pages."""
