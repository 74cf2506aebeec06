"""The commands that need no database. They import what is slow only when they run."""
