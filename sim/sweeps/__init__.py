"""Many runs in one folder: conditions times values times seeds, on a laptop or a cluster."""
