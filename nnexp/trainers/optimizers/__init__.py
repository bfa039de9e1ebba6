"""The iterative methods, and the drivers that run them."""
