"""From a picture to its brightness, frames and events."""
