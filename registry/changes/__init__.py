"""Change control: comparing a bundle's snapshots, and publishing or holding a new one."""
