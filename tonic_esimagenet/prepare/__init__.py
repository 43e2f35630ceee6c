"""Getting a dataset onto the disk: download, convert, pack and verify."""
