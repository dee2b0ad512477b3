"""The machinery that compiles learners with numba."""
