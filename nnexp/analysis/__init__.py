"""Numbers from stored runs: summaries, the best setting, statistics and studies. It formats nothing."""
