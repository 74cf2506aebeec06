"""`serve --demo`: real sample servers on loopback, registered in the portal."""
