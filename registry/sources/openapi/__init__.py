"""Bundles of kind `openapi`: each operation of an OpenAPI 3.0 or 3.1 document is a tool."""
