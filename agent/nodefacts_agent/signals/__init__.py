"""Passive signs of faults, and the short history that turns counters into states."""
