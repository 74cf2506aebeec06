"""The catalog, in which people find bundles, routes and tools, and ask for them."""
