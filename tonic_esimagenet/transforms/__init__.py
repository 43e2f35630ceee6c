"""What is done to a sample: framing, augmentation and reconstruction."""
