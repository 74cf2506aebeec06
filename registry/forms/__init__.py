"""What the forms of the admin, the portal's pages and the Test Bench share."""
