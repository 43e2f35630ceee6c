"""The networks' names. Apart from the networks, so that `--help` need not import torch."""

DEPTHS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}
SPIKING_KINDS = ("lif", "liaf", "sew", "ms")
MODELS = {
    pattern.format(layers): (kind, layers)
    for kind, pattern in {
        "lif": "lif_resnet{}",
        "liaf": "liaf_resnet{}",
        "sew": "sew_resnet{}",
        "ms": "ms_resnet{}",
        "2d": "resnet{}_2d",
        "3d": "resnet{}_3d",
    }.items()
    for layers in DEPTHS
    if layers != 50 or kind == "2d"
}
MODEL_NAMES = tuple(MODELS)


def model_kind(name: str) -> str:
    """One of `SPIKING_KINDS`, "2d" and "3d"."""
    if name not in MODELS:
        raise ValueError(f"unknown model {name!r}: choose from {', '.join(MODELS)}")
    return MODELS[name][0]
