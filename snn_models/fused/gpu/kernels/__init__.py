"""Triton kernels. A program works on tiles of ROWS pixels by WIDTH channels, in float32.

Sizes are not specialised on, so that a new shape builds nothing. Only `channels` is: a multiple
of 16 gets vectorised loads. A tensor that is None leaves its part out of the kernel.
"""
