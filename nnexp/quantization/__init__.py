"""A network in 16-bit fixed point and its size, for both `export --integer` and `flash_budget`."""
