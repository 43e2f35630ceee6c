"""Operations, and the energy that they take."""

from dataclasses import dataclass
from typing import Any

ADDITION_PICOJOULES = 1.273
MULTIPLICATION_PICOJOULES = 3.483


@dataclass(frozen=True)
class LayerCost:
    name: str
    parameters: int = 0
    additions: float = 0
    multiplications: float = 0
    input_rate: float | None = None  # the mean of its input, where that is spikes or counts
    addition_pj: float = ADDITION_PICOJOULES
    multiplication_pj: float = MULTIPLICATION_PICOJOULES

    @property
    def energy(self) -> float:
        """In joules."""
        picojoules = (
            self.additions * self.addition_pj + self.multiplications * self.multiplication_pj
        )
        return picojoules * 1e-12

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "parameters": self.parameters,
            "additions": round(self.additions),
            "multiplications": round(self.multiplications),
            "input_rate": self.input_rate,
            "energy": self.energy,
        }


@dataclass(frozen=True)
class Cost:
    layers: list[LayerCost]
    addition_pj: float = ADDITION_PICOJOULES
    multiplication_pj: float = MULTIPLICATION_PICOJOULES

    def __post_init__(self) -> None:
        for name in ("addition_pj", "multiplication_pj"):
            if not 0 <= getattr(self, name) < float("inf"):
                raise ValueError(f"{name} is picojoules from 0, not {getattr(self, name)}")

    @property
    def total(self) -> LayerCost:
        fields = ("parameters", "additions", "multiplications")
        parameters, additions, products = (
            sum(getattr(row, f) for row in self.layers) for f in fields
        )
        prices = self.addition_pj, self.multiplication_pj
        return LayerCost("total", parameters, additions, products, None, *prices)

    def summary(self) -> dict[str, Any]:
        """The total's figures, the prices, and each layer's figures under "layers", for JSON."""
        total = self.total.summary()
        del total["name"], total["input_rate"]
        prices = {"addition_pj": self.addition_pj, "multiplication_pj": self.multiplication_pj}
        return total | prices | {"layers": [layer.summary() for layer in self.layers]}
