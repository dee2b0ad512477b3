"""Which seats can meet, on a graph or in full mixing, and drawing pairs of them."""
