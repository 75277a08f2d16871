"""`riverlens check`: tries each of a site's devices once, and names the fix for what fails."""
