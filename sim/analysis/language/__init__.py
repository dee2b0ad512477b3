"""What the agents of a run say and know: words, meanings, dialects and languages."""
