"""Taking snapshots of bundles, and publishing them."""
