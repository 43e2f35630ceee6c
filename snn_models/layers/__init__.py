"""Neurons, and layers that take all time steps at once."""
