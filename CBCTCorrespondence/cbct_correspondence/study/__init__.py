"""Many cases in one folder of results: running them, resuming, reviewing, and the tables over all of them."""
