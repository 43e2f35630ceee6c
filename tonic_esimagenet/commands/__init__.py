"""The `es-imagenet` command. Its modules only parse and print."""
