"""Train with the natural gradient, regularise, prune, select."""
