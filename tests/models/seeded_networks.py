"""Common kinds of network that have no public checkpoint here, for weights drawn from a seed."""

import torch
from torch import Tensor, nn


class Recurrent(nn.Module):
    """Two bidirectional layers, 256 wide, and a classifier at each step."""

    def __init__(self, cell: type[nn.LSTM] | type[nn.GRU]) -> None:
        super().__init__()
        self.layers = cell(128, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(512, 40)

    def forward(self, steps: Tensor) -> Tensor:
        logits: Tensor = self.head(self.layers(steps)[0])
        return logits


def _layer(channels: int, features: int, size: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(channels, features, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(features), nn.SiLU())


class _SplitBlock(nn.Module):
    """Half of the channels go through residual pairs, and every stage is joined at the end."""

    def __init__(self, channels: int, features: int, depth: int = 1) -> None:
        super().__init__()
        half = features // 2
        self.first = _layer(channels, features)
        self.pairs = nn.ModuleList(
            nn.Sequential(_layer(half, half, 3), _layer(half, half, 3)) for _ in range(depth)
        )
        self.last = _layer((2 + depth) * half, features)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for pair in self.pairs:
            parts.append(parts[-1] + pair(parts[-1]))
        joined: Tensor = self.last(torch.cat(parts, 1))
        return joined


class Detector(nn.Module):
    """Shaped as the small YOLO models are: a backbone, a pyramid, and a head at three scales."""

    def __init__(self) -> None:
        super().__init__()

        def stage(channels: int, depth: int) -> nn.Module:
            wide = 2 * channels
            return nn.Sequential(_layer(channels, wide, 3, 2), _SplitBlock(wide, wide, depth))

        stem = nn.Sequential(_layer(3, 16, 3, 2), stage(16, 1), stage(32, 2))
        self.stages = nn.ModuleList([stem, stage(64, 2), stage(128, 1)])
        self.narrow, self.widen = _layer(256, 128), _layer(512, 256)
        self.up = nn.ModuleList([_SplitBlock(384, 128), _SplitBlock(192, 64)])
        self.shrink = nn.ModuleList([_layer(64, 64, 3, 2), _layer(128, 128, 3, 2)])
        self.down = nn.ModuleList([_SplitBlock(192, 128), _SplitBlock(384, 256)])
        self.heads = nn.ModuleList(
            nn.Sequential(_layer(channels, 80, 3), _layer(80, 80, 3), nn.Conv2d(80, 84, 1))
            for channels in (64, 128, 256)
        )

    def forward(self, x: Tensor) -> Tensor:
        levels = [x := stage(x) for stage in self.stages]
        pooled = [self.narrow(x)]
        for _ in range(3):
            pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
        levels[2] = self.widen(torch.cat(pooled, 1))
        for i in (1, 0):
            larger = nn.functional.interpolate(levels[i + 1], scale_factor=2.0)
            levels[i] = self.up[1 - i](torch.cat([larger, levels[i]], 1))
        for i in (0, 1):
            levels[i + 1] = self.down[i](torch.cat([self.shrink[i](levels[i]), levels[i + 1]], 1))
        found = [head(level).flatten(2) for head, level in zip(self.heads, levels, strict=True)]
        boxes, classes = torch.cat(found, 2).split([4, 80], 1)
        return torch.cat([boxes, classes.sigmoid()], 1)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def pair(channels: int, features: int) -> nn.Module:
            layers: list[nn.Module] = []
            for given in (channels, features):
                layers += [nn.Conv2d(given, features, 3, 1, 1), nn.BatchNorm2d(features), nn.ReLU()]
            return nn.Sequential(*layers)

        self.first = pair(3, 32)
        self.down = nn.ModuleList(pair(width, 2 * width) for width in (32, 64, 128))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in (128, 64, 32))
        self.up = nn.ModuleList(pair(2 * width, width) for width in (128, 64, 32))
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.first(x)]
        for down in self.down:
            levels.append(down(nn.functional.max_pool2d(levels[-1], 2)))
        x = levels.pop()
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            x = up(torch.cat([levels.pop(), enlarge(x)], 1))
        classes: Tensor = self.head(x)
        return classes
