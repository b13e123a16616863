"""Hearing the switches that a machine is cabled to. Nothing is ever sent."""
