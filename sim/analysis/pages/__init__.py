"""Self-contained HTML pages, and the charts and animations that play in them."""
