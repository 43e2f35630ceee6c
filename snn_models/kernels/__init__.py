"""Compiled CPU loops over raw memory. The modules in `fused` check and lay out what they get."""
