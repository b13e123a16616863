"""The labels of AMD's GPUs."""
