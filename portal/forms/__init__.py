"""What every form of a page gets for free: it acts once, and outlasts an expired session."""
