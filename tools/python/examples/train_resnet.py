# SPDX-License-Identifier: MIT
"""Trains a ResNet-18 from WebDataset shards of JPEGs, and resumes exactly.

    python train_resnet.py 'train-{0000..0146}.tar' --classes 1000 --steps 100000

Each key of a shard has a .jpg, and a .cls with the number of its class as text. Stop the program at
any time and run it again: from its last checkpoint on, it prints the losses of an unbroken run.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torchvision
from torchvision.transforms import v2

import pinstage


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shards", nargs="+", help="tar files, or patterns for them")
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=1000, help="the step after which to stop")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--size", type=int, default=224, help="the side of a crop, in pixels")
    parser.add_argument("--checkpoint", type=Path, default=Path("resnet.pt"))
    parser.add_argument("--save-every", type=int, default=500, metavar="STEPS")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return parser.parse_args()


def decode(jpegs: pinstage.Ragged, classes: pinstage.Ragged, size: int, device: str) -> Any:
    """Gives random crops and their classes. On a GPU, nvJPEG decodes the whole batch at once."""
    images = torchvision.io.decode_jpeg(jpegs.split(), mode="RGB", device=device)
    crop = v2.Compose([v2.RandomResizedCrop(size), v2.RandomHorizontalFlip()])
    numbers = [int(bytes(text.tolist())) for text in classes.split()]
    crops = torch.stack([crop(image) for image in images])
    return crops / 127.5 - 1, torch.tensor(numbers, device=device)


def save(path: Path, step: int, parts: dict[str, Any]) -> None:
    """A checkpoint replaces the last one only when it is whole."""
    draft = path.with_name(path.name + ".new")
    torch.save({"step": step} | {name: part.state_dict() for name, part in parts.items()}, draft)
    draft.replace(path)


def resume(path: Path, parts: dict[str, Any]) -> int:
    if not path.exists():
        return 0
    saved = torch.load(path, map_location="cpu")
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    return int(saved["step"])


def main() -> None:
    options = parse_arguments()
    # The loader resumes exactly in any case. These settings make the arithmetic repeat too.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(0)

    # torchvision's decoders take their input from host memory, also for a GPU.
    columns = pinstage.Records.tar(options.shards, ("jpg;jpeg", "cls"))
    loader = pinstage.Loader(columns, options.batch, shuffle=True, drop_last=True, device="cpu")
    model = torchvision.models.resnet18(num_classes=options.classes).to(options.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, weight_decay=1e-4)
    parts = {"loader": loader, "model": model, "optimizer": optimizer}

    step = resume(options.checkpoint, parts)
    while step < options.steps:
        for jpegs, classes in loader:
            step += 1
            torch.manual_seed(step)  # The crops then depend on nothing that would need saving.
            images, targets = decode(jpegs, classes, options.size, options.device)
            loss = torch.nn.functional.cross_entropy(model(images), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"step {step}: loss {loss.item()!r}", flush=True)
            if step % options.save_every == 0 or step == options.steps:
                save(options.checkpoint, step, parts)
            if step == options.steps:
                break


if __name__ == "__main__":
    main()
