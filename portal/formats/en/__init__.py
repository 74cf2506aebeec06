"""The formats for English, which is the portal's only language."""
