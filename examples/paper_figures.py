"""Redraw the paper's data figures from a folder of pictures: python paper_figures.py SRC OUT"""

import argparse
from pathlib import Path

from snn_models import MODEL_NAMES, count_cost, create_model, plot_cost
from tonic_esimagenet import Samples, analysis, plots


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--format", choices=("png", "pdf", "svg"), default="png")
    arguments = parser.parse_args()

    source = arguments.pictures
    figures = {
        "event_rates": plots.plot_event_rates(analysis.event_statistics(source)),
        "entropy": plots.plot_entropy(analysis.compare_entropy(source)),
        "fidelity": plots.plot_fidelity(analysis.compare_reconstructions(source)),
        "sample": plots.plot_picture(Samples(source).picture(0)),
        "cost": plot_cost({name: count_cost(create_model(name)) for name in MODEL_NAMES}),
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        path = arguments.out / f"{name}.{arguments.format}"
        plots.save_figure(figure, path)
        print(path)


if __name__ == "__main__":
    main()
