"""Plumbing that knows nothing of events: files, errors, workers, compiling and figures."""
