"""Redraw the paper's data figures from a folder of pictures: python paper_figures.py SRC OUT"""

import argparse
from pathlib import Path

from snn_models import MODEL_NAMES, count_cost, create_model, plot_cost
from tonic_esimagenet import analysis, plots
from tonic_esimagenet.pictures.decoding import read_picture
from tonic_esimagenet.pictures.files import find_pictures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()

    source = arguments.pictures
    figures = {
        "event_rates": plots.plot_event_rates(analysis.event_statistics(source)),
        "entropy": plots.plot_entropy(analysis.compare_entropy(source)),
        "fidelity": plots.plot_fidelity(analysis.compare_reconstructions(source)),
        "sample": plots.plot_picture(read_picture(next(find_pictures(source)))),
        "cost": plot_cost({name: count_cost(create_model(name)) for name in MODEL_NAMES}),
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        plots.save_figure(figure, arguments.out / f"{name}.png")
        print(arguments.out / f"{name}.png")


if __name__ == "__main__":
    main()
