"""The fast paths. Each computes what `dynamics` and torch's own layers define."""
