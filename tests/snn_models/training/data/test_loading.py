import numpy as np
import pytest
import torch

from snn_models.training.data import loading
from snn_models.training.data.loading import Loader

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
CPU = torch.device("cpu")
BINARY = np.random.default_rng(0).integers(0, 2, (4, 3, 2, 5, 7), np.uint8)
COUNTS = BINARY.copy()
COUNTS[1, 2, 1, 4, 6] = 2


def batches(samples, workers=1, rows=((0, 1), (3, 2))):
    return list(Loader(samples, rows, CPU, workers))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "frames",
    [BINARY, COUNTS, BINARY[..., ::-1], -BINARY.view(np.int8)[:, 0], torch.tensor(BINARY) / 2],
    ids=["binary", "counts", "backwards", "signed pictures", "float tensors"],
)
def test_samples_arrive_as_they_were(frames, workers):
    samples = [(one, label, COUNTS[label, 0]) for label, one in enumerate(frames)]
    for batch, rows in zip(batches(samples, workers), ([0, 1], [3, 2]), strict=True):
        torch.testing.assert_close(batch.frames, torch.as_tensor(frames[rows]), rtol=0, atol=0)
        assert (batch.labels.tolist(), batch.lengths) == (rows, None)
        assert [extra.tolist() for extra in batch.extras] == [COUNTS[rows, 0].tolist()]


@pytest.mark.parametrize("frames", [BINARY, COUNTS])
def test_shorter_samples_end_in_empty_time_steps(frames):
    (batch,) = batches([(frames[0, :1], 0), (frames[1], 1)], rows=[[0, 1]])
    expected = frames[:2].copy()
    expected[0, 1:] = 0
    assert np.array_equal(batch.frames, expected)
    assert batch.lengths.tolist() == [1, 3]


def test_other_differences_in_shape_are_named():
    with pytest.raises(ValueError, match=r"time steps alone.*\(3, 2, 5, 7\), \(3, 2, 7, 5\)"):
        batches([(BINARY[0], 0), (BINARY[1].swapaxes(2, 3), 1)], rows=[[0, 1]])


def test_binary_frames_travel_as_bits_which_a_gpus_code_unpacks_too():
    frames, _, _ = next(iter(Loader([(one, 0) for one in BINARY], [range(4)], CPU, 1)._loader))
    assert frames.values.shape == (4, 3, 9)
    assert np.array_equal(loading._unpack_by_torch(frames.values, 70), BINARY.reshape(4, 3, 70))
