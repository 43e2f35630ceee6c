"""Compiled loops. They trust their arguments' shapes: the modules that call them check those."""
