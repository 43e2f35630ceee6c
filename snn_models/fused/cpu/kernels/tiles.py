"""The one-dimensional transforms of Winograd's F(4, 3), at the points 0, ±1/√2, ±√2 and ∞.

Four outputs of a three-tap filter are `outputs(inputs(d) * taps(g))`: six products, not twelve.
These points round several times less than the usual 0, ±1, ±2.
"""

from .simd import Vec, inline, read, write

Six = tuple[Vec, Vec, Vec, Vec, Vec, Vec]

_A, _B = 0.5**0.5, 2**0.5
_NORM_A, _NORM_B = -2 / 3, 1 / 6


@inline
def read_six(floats: int, index: int, stride: int) -> Six:
    return (
        read(floats, index),
        read(floats, index + stride),
        read(floats, index + 2 * stride),
        read(floats, index + 3 * stride),
        read(floats, index + 4 * stride),
        read(floats, index + 5 * stride),
    )


@inline
def write_six(floats: int, index: int, stride: int, values: Six) -> None:
    for i in range(6):
        write(floats, index + i * stride, values[i])


@inline
def inputs(d: Six) -> Six:
    even_a, odd_a = d[4] - 2.0 * d[2], _A * (d[3] - 2.0 * d[1])
    even_b, odd_b = d[4] - 0.5 * d[2], _B * (d[3] - 0.5 * d[1])
    first, last = d[0] - 2.5 * d[2] + d[4], d[1] - 2.5 * d[3] + d[5]
    return first, even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, last


@inline
def taps(g0: Vec, g1: Vec, g2: Vec) -> Six:
    even_a, odd_a = _NORM_A * (g0 + 0.5 * g2), (_NORM_A * _A) * g1
    even_b, odd_b = _NORM_B * (g0 + 2.0 * g2), (_NORM_B * _B) * g1
    return g0, even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, g2


@inline
def outputs(m: Six) -> tuple[Vec, Vec, Vec, Vec]:
    even_a, odd_a, even_b, odd_b = m[1] + m[2], _A * (m[1] - m[2]), m[3] + m[4], _B * (m[3] - m[4])
    return (
        m[0] + even_a + even_b,
        odd_a + odd_b,
        0.5 * even_a + 2.0 * even_b,
        0.5 * odd_a + 2.0 * odd_b + m[5],
    )


@inline
def outputs_transposed(y0: Vec, y1: Vec, y2: Vec, y3: Vec) -> Six:
    even_a, odd_a = y0 + 0.5 * y2, _A * (y1 + 0.5 * y3)
    even_b, odd_b = y0 + 2.0 * y2, _B * (y1 + 2.0 * y3)
    return y0, even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, y3


@inline
def taps_transposed(u: Six) -> tuple[Vec, Vec, Vec]:
    even_a, even_b = _NORM_A * (u[1] + u[2]), _NORM_B * (u[3] + u[4])
    middle = (_NORM_A * _A) * (u[1] - u[2]) + (_NORM_B * _B) * (u[3] - u[4])
    return u[0] + even_a + even_b, middle, 0.5 * even_a + 2.0 * even_b + u[5]
