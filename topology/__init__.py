"""Who can meet whom."""
