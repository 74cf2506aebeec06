"""What the bench keeps on the event loop between page requests: runs and connections."""
