"""Figures for papers. Each is a `Chart`, which carries the frame that it draws."""
