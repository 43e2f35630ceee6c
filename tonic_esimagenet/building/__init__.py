"""Making a dataset on disk: from pictures, or from another dataset."""
