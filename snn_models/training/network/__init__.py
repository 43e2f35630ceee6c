"""The network of a run: where its weights come from, its teacher, and what it answers."""
