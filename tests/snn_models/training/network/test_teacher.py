import math

import huggingface_hub
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from snn_models import create_model
from snn_models.training.network.teacher import Lesson, Teacher

COLOURS = torch.randint(256, (2, 3, 40, 48), generator=torch.Generator().manual_seed(0)).byte()


class Block(nn.Module):
    def __init__(self, inputs, width, stride, bottleneck):
        super().__init__()
        convs = [(inputs, width, 3, stride, 1), (width, width, 3, 1, 1)]
        if bottleneck:
            convs = [(inputs, width, 1), (width, width, 3, stride, 1), (width, 4 * width, 1)]
        for number, conv in enumerate(convs, 1):
            self.add_module(f"conv{number}", nn.Conv2d(*conv, bias=False))
            self.add_module(f"bn{number}", nn.BatchNorm2d(conv[1]))
        self.rounds, self.outputs, self.downsample = len(convs), convs[-1][1], nn.Identity()
        if inputs != self.outputs:
            projection = nn.Conv2d(inputs, self.outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(self.outputs))

    def forward(self, maps):
        result = maps
        for number in range(1, self.rounds + 1):
            result = getattr(self, f"conv{number}")(result.relu())
            result = getattr(self, f"bn{number}")(result)
        return (result + self.downsample(maps)).relu()


def plain_resnet(bottleneck=False):
    """With torchvision's keys, and one block in each stage."""
    torch.manual_seed(0)
    network, channels = nn.Sequential(), 64
    network.conv1, network.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    network.pool = nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    for number in range(4):
        block = Block(channels, 64 << number, 2 if number else 1, bottleneck)
        network.add_module(f"layer{number + 1}", nn.Sequential(block))
        channels = block.outputs
    network.mean = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    network.fc = nn.Linear(channels, 5)
    network(torch.randn(2, 3, 40, 40))  # moves the norms' statistics
    return network


def normalised(colours):
    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (colours / 255 - mean) / spread


@pytest.mark.parametrize("bottleneck", [False, True])
def test_a_file_teaches_as_its_network_does(tmp_path, bottleneck):
    network = plain_resnet(bottleneck)
    save_file(network.state_dict(), tmp_path / "net.safetensors")
    state = torch.get_rng_state()
    from_file, from_module = Teacher(tmp_path / "net.safetensors").train(), Teacher(network).train()
    assert torch.equal(state, torch.get_rng_state())
    assert network.training
    assert network.fc.weight.requires_grad
    network.eval()
    expected = [network[:end](normalised(COLOURS)) for end in (5, 6, 7, 9)]
    for teacher in (from_file, from_module):
        maps, logits = teacher(COLOURS)
        torch.testing.assert_close([*maps, logits], expected, atol=1e-4, rtol=1e-4)
        assert (teacher.num_classes, logits.requires_grad) == (5, False)


def test_imagenet_names_timms_weights_and_labels_choose_classes(tmp_path, monkeypatch):
    network, asked = plain_resnet(), []
    save_file(network.state_dict(), path := tmp_path / "model.safetensors")
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda name, *_, **__: asked.append(name) or str(path)
    )
    teacher = Teacher("imagenet", 34, labels=[4, 1])
    assert (asked, teacher.num_classes) == (["timm/resnet34.a1_in1k"], 2)
    expected = network.eval()(normalised(COLOURS))[:, [4, 1]]
    torch.testing.assert_close(teacher(COLOURS).logits, expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match="only 5 classes"):
        Teacher(network, labels=[5])


def test_any_module_teaches_its_logits():
    teacher = Teacher(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 7)))
    assert (teacher.num_classes, teacher(COLOURS).maps) == (7, [])
    assert teacher(COLOURS).loss((), teacher(COLOURS).logits + 3) == pytest.approx(0, abs=1e-6)
    with pytest.raises(ValueError, match="the same classes"):
        teacher(COLOURS).loss((), torch.zeros(2, 1))


def test_another_kind_of_file_is_named(tmp_path):
    torch.save(nn.Linear(3, 3).state_dict(), tmp_path / "other.pt")
    with pytest.raises(ValueError, match=r"other\.pt: .*standard ResNet"):
        Teacher(tmp_path / "other.pt")


def test_the_loss_by_hand():
    taught = torch.tensor([0.0, 4.0]).view(1, 2, 1, 1)  # its variance is 4
    lesson = Lesson([taught] * 3, torch.tensor([[2 * math.log(3), 0]]))  # softened: 3/4 and 1/4
    off_by = [torch.stack([taught, taught + 2 * error], 1) for error in (100, 1, 2, 3)]
    divergence = 4 * (0.75 * math.log(1.5) + 0.25 * math.log(0.5))
    logits = torch.tensor([[[5.0, 0]], [[0, 5.0]]])
    assert lesson.loss(off_by, logits) == pytest.approx(divergence + (1 + 4 + 9) / 4)
    assert lesson.loss(off_by, logits, 0.5) == pytest.approx(divergence / 2 + (1 + 4 + 9) / 4)
    wider = [functional.pad(maps, (0, 0, 0, 0, 0, 1)) for maps in off_by]
    assert lesson.loss(wider, logits) == pytest.approx(divergence)


def test_a_spiking_student_with_smaller_maps_learns():
    teacher, student = Teacher(plain_resnet()), create_model("liaf_resnet18", num_classes=5)
    colours, losses = COLOURS[..., :36, :36], []
    frames = (torch.rand(2, 2, 2, 36, 36) < 0.2).byte()
    optimizer = torch.optim.Adam(student.parameters(), 1e-3)
    for _ in range(5):
        maps = student.stages(frames)
        loss = teacher(colours).loss(maps, student.classify(maps[-1]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert maps[1].shape[3:] != teacher(colours).maps[0].shape[2:]
    assert losses[-1] < 0.8 * losses[0]
