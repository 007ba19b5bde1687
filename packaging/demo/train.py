"""Trains the demo's classifier and writes digits.onnx, digits.txt and digits.npy beside this file.

Needs torch, onnx and scikit-learn. README.md credits the data.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).parent
HELD_OUT = 360
SHOWN = 8
EPOCHS = 20
BATCH = 32


def convolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs))


class Classifier(nn.Module):
    """From 8x8 images with values from 0 to 1 to ten scores."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = convolution(1, 16)
        self.residual = convolution(16, 16)
        self.wide = convolution(16, 32)
        self.pool = nn.MaxPool2d(2)
        self.fc = nn.Linear(32 * 2 * 2, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = self.stem(image).relu()
        x = self.pool((self.residual(x) + x).relu())
        x = self.pool(self.wide(x).relu())
        scores: torch.Tensor = self.fc(x.flatten(1))
        return scores


def train(images: torch.Tensor, labels: torch.Tensor) -> Classifier:
    model = Classifier()
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    for _ in range(EPOCHS):
        for rows in torch.split(torch.randperm(len(images)), BATCH):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
            torch.autograd.backward(loss)
            optimiser.step()
        schedule.step()
    return model.eval()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    model = nn.Sequential()
    model.add_module("digits", train(images[:-HELD_OUT], labels[:-HELD_OUT]))
    model.add_module("softmax", nn.Softmax(dim=1))
    right = (model(images[-HELD_OUT:]).argmax(1) == labels[-HELD_OUT:]).sum()
    print(f"{right} of {HELD_OUT} held-out digits are right")

    shown = slice(-HELD_OUT, -HELD_OUT + SHOWN)
    torch.onnx.export(
        model.eval(),
        (images[shown],),
        HERE / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    np.save(HERE / "digits.npy", images[shown].numpy())
    rows = np.column_stack([digits.target[shown], digits.data[shown]])
    np.savetxt(HERE / "digits.txt", rows, fmt="%d")


if __name__ == "__main__":
    main()
