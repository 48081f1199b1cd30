"""Fast inference kernels, and the dispatch that selects them."""
