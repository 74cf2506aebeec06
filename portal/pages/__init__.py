"""The portal's own pages, apart from the admin and the Test Bench."""
