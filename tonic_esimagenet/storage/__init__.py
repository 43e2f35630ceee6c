"""Datasets on disk. Each format is one module behind the `Store` interface."""
