"""Debugging aids that run inside the user's process."""
