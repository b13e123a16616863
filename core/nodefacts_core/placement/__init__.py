"""Placing a gang of pods in the smallest part of the network that holds it."""
