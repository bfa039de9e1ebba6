"""Compiled code. Only a process that trains imports it, since Numba takes a while to load."""
