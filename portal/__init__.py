"""The portal as a whole: its settings, its server, its command line and its own pages."""
