"""One run and its folder: start, resume, fork, explain, checkpoints and the manifest."""
