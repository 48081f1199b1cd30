"""Grade saved notebooks, for `check FILE` and `grade`. Student code runs in worker processes."""
