"""Figures of networks and their results. Each `plot_` function gives a matplotlib figure."""
