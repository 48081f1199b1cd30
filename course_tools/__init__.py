"""The command line and the tools behind it. Notebooks never import this package."""
