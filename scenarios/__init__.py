"""What users run: built-in scenarios, studies, reproductions and the command line."""
