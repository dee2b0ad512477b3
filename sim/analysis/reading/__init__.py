"""Reading run folders, and choosing among the runs of a sweep."""
