"""The datasets, and the one place that decides what a folder holds."""
