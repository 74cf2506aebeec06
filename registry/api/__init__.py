"""The REST API under /api/portal.

The docstrings of its views, serializers and fields are published in the OpenAPI document.
"""
