"""What `topology`, `learning` and `sim` all build on. It imports nothing else of koinesim."""
