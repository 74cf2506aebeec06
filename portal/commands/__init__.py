"""What the commands do. They import what is slow only when they run."""
