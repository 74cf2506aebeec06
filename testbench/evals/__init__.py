"""The cases of a suite that test how tools are found and chosen: `search` and `ask`."""
