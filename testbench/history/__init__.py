"""History: finding, replaying and comparing recorded calls."""
