from registry.admin import bundles, jobs, keys, routes, search, settings, teams, tools, webhooks

__all__ = ["bundles", "jobs", "keys", "routes", "search", "settings", "teams", "tools", "webhooks"]
