"""Errors, text and small containers that every other layer uses."""
