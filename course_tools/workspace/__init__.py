"""`start`: create and upgrade a learner's copy of the notebooks."""
