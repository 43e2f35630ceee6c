"""`python -m tonic_esimagenet` is the `es-imagenet` command."""

from .commands import main

if __name__ == "__main__":
    raise SystemExit(main())
