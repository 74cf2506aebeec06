"""The registry: which bundles, tools and routes exist, and who may use them."""
