from registry.admin import bundles, jobs, keys, routes, search, settings, tools, webhooks

__all__ = ["bundles", "jobs", "keys", "routes", "search", "settings", "tools", "webhooks"]
