"""Loads, hashes and checks what a user's file defines, and finds methods by name."""
