"""The pages on which a team manages its members, keys and bundles."""
