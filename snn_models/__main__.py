"""`python -m snn_models` is the `snn-models` command."""

from .commands import main

if __name__ == "__main__":
    raise SystemExit(main())
