from registry.admin import bundles, jobs, keys, routes, settings, tools

__all__ = ["bundles", "jobs", "keys", "routes", "settings", "tools"]
