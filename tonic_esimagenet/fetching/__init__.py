"""Getting the release: its RAR volumes, fetched, checked and unpacked."""
