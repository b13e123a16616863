"""Bringing each Node in line with its facts."""
