"""The Test Bench's pages under /bench/, a module for each panel. A GET never runs anything."""
