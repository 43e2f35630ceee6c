"""The definition, in plain torch. Every fast path is held to it."""
