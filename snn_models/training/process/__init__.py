"""The process that runs: its device, its peers, its random numbers and its signals."""
