"""What the rest of the package is made of: seats, labels, edges, travellers and limits."""
