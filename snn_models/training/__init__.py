"""Training and evaluation: where the networks meet `tonic_esimagenet`'s data."""
