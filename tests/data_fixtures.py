"""Tiny picture folders and releases, made without the code under test."""

import hashlib
import io
import tarfile
from pathlib import Path

import numpy as np
import reference
from PIL import Image

SYNTHETIC = Path(__file__).parent / "data" / "synthetic"
SHARED = Path(__file__).parents[2] / "shared" / "data"
QUIETLY = {"workers": 1, "progress": False}


def picture(seed, height=60, width=80):
    """Coloured blocks, which give some thousands of events."""
    blocks = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(blocks).resize((width, height), Image.Resampling.NEAREST)


def picture_bytes(seed, kind="PNG"):
    content = io.BytesIO()
    picture(seed).save(content, kind)
    return content.getvalue()


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def write_pictures(root, names):
    return write_files(root, {name: picture_bytes(seed) for seed, name in enumerate(names)})


def tar_bytes(files, mode="w"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return content.getvalue()


def write_release(root, train=(0, 3, 3, 999), val=(3, 0)):
    """A release with these labels. Gives each split's (pos, neg, height, width)."""
    samples = {}
    for split, labels in (("train", train), ("val", val)):
        lines = []
        for number, label in enumerate(labels):
            rgb = np.asarray(picture(number + 100 * (split == "val"), 60 + 9 * number))
            pos, neg, height, width = sample = reference.stored_events(rgb)
            samples.setdefault(split, []).append(sample)
            name = f"class{label}/class{label}_{number}" if split == "train" else f"val_{number}"
            (root / split / name).parent.mkdir(parents=True, exist_ok=True)
            np.savez_compressed(root / split / f"{name}.npz", pos=pos, neg=neg)
            lines.append(
                f"{name}.{'npy' if split == 'train' else 'npz'} {label} {height} {width}\n"
            )
        if lines:
            write_files(root, {f"{split}label.txt": "".join(lines)})
    return samples


def tree(root):
    """Every file's digest, hidden ones too."""
    files = (path for path in root.rglob("*") if path.is_file())
    return {p.relative_to(root).as_posix(): hashlib.md5(p.read_bytes()).hexdigest() for p in files}


def flip_bit(path, position=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 3 if position is None else position] ^= 0x10
    path.write_bytes(content)
