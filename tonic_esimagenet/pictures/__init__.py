"""Picture files and their labels, in the layouts in which people hold them."""
