"""A plain snnTorch training loop on ES-ImageNet: python snntorch_loop.py ROOT"""

import argparse

import tonic
import torch
from snntorch import functional, surrogate
from torch import nn
from torch.utils.data import DataLoader

from snn_models import LIF
from tonic_esimagenet import ESImageNet


class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.conv = nn.Sequential(nn.Conv2d(2, 16, 7, stride=4, padding=3), nn.GroupNorm(1, 16))
        self.hidden = LIF(spike_grad=surrogate.atan())
        self.fc = nn.Sequential(nn.AdaptiveAvgPool2d(7), nn.Flatten(), nn.Linear(784, classes))
        self.output = LIF(spike_grad=surrogate.atan())

    def forward(self, frames):
        hidden_mem, output_mem = self.hidden.reset_mem(), self.output.reset_mem()
        spikes = []
        for frame in frames:  # (B, 2, H, W)
            spk, hidden_mem = self.hidden(self.conv(frame), hidden_mem)
            spk, output_mem = self.output(self.fc(spk), output_mem)
            spikes.append(spk)
        return torch.stack(spikes)  # (T, B, classes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="the release, or a converted or packed dataset")
    parser.add_argument("--epochs", type=int, default=1)
    arguments = parser.parse_args()

    dataset = ESImageNet(arguments.root)
    dataset.transform = tonic.transforms.ToFrame(dataset.sensor_size, n_time_bins=8)
    time_first = tonic.collation.PadTensors(batch_first=False)
    loader = DataLoader(dataset, batch_size=16, shuffle=True, collate_fn=time_first)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    net = Net(len(dataset.classes)).to(device)
    optimizer = torch.optim.Adam(net.parameters(), lr=2e-3)
    loss_function = functional.ce_count_loss()
    for epoch in range(1, arguments.epochs + 1):
        for step, (frames, labels) in enumerate(loader):
            spikes, labels = net(frames.to(device).float()), labels.to(device)
            loss = loss_function(spikes, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % 50 == 0:
                accuracy = functional.accuracy_rate(spikes, labels)
                print(
                    f"epoch {epoch}, step {step}: loss {loss.item():.3f}, accuracy {accuracy:.0%}"
                )


if __name__ == "__main__":
    main()
