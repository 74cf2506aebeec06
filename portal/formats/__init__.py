"""Django's date formats for the portal's pages and the admin."""
