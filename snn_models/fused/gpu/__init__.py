"""The fast paths of the GPU, in Triton."""
