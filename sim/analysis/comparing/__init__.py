"""Statistics across runs: means, differences, times to a threshold and recovery."""
