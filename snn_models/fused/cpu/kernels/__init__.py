"""Compiled loops over raw memory. Their callers check and lay out what they get."""
