"""The eight networks' names. Apart from the networks, so that `--help` need not import torch."""

DEPTHS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3)}
MODELS = {
    pattern.format(layers): (kind, layers)
    for kind, pattern in {
        "lif": "lif_resnet{}",
        "liaf": "liaf_resnet{}",
        "2d": "resnet{}_2d",
        "3d": "resnet{}_3d",
    }.items()
    for layers in DEPTHS
}
MODEL_NAMES = tuple(MODELS)


def model_kind(name: str) -> str:
    """One of "lif", "liaf", "2d" and "3d"."""
    if name not in MODELS:
        raise ValueError(f"unknown model {name!r}: choose from {', '.join(MODELS)}")
    return MODELS[name][0]
