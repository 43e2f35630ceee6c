"""From what a user calls DATA to batches on the device."""
