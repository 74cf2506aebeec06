"""Running as several replicas: each request reaches the one that holds its state."""
