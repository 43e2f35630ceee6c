"""Labelled pictures, in the layouts in which people hold them."""
