"""Train a spiking ResNet on pictures, converted as they are read: python picture_folder.py ROOT"""

import argparse

import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from tqdm import tqdm

from snn_models import create_model
from tonic_esimagenet import ODG, ODGDataset, PictureFolder, RandomResizedCrop


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="holds train/<class>/... and val/<class>/...")
    parser.add_argument("--size", type=int, default=48)
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()

    odg = ODG(size=arguments.size, output="frames")
    crop = RandomResizedCrop(scale=(0.3, 1))  # for photographs; add mirror=True where that is safe
    training = ODGDataset(PictureFolder(arguments.root), odg, image_transform=crop)
    validation = ODGDataset(PictureFolder(arguments.root, train=False), odg)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = create_model("liaf_resnet18", len(training.classes)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, fused=True)
    for epoch in range(1, arguments.epochs + 1):
        model.train()
        for frames, labels in tqdm(DataLoader(training, batch_size=32, shuffle=True), leave=False):
            loss = cross_entropy(model(frames.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        model.eval()
        with torch.no_grad():
            correct = sum(
                int((model(frames.to(device)).argmax(1).cpu() == labels).sum())
                for frames, labels in DataLoader(validation, batch_size=32)
            )
        print(f"epoch {epoch}: {correct} of {len(validation)} validation pictures are right")


if __name__ == "__main__":
    main()
