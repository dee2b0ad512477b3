"""Reading users' files: tables and graphs."""
