"""Evaluating, predicting, comparing runs, and their tables and figures."""
