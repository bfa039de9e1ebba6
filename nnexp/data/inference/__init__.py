"""From raw columns to typed columns and their roles."""
