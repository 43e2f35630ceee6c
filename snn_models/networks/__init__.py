"""The networks, their names, and the files that hold their weights."""
