"""Finds the runs that are missing, has workers compute them, and stores their results."""
