"""Tables of the results of `analysis`, and their output formats."""
