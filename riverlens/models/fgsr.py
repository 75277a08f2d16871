"""FGSR-Net: a crop of a ship to 2,304 values that tell its hull from others.

Equation and section numbers are those of "FGSR: A Fine-Grained Ship Retrieval Dataset and Method in Smart Cities".
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

PART_WIDTH = 256
_PLAIN_WIDTH = 1024
TYPE_MAP_SIDE = 7
_FLATTEST = 2.0
"""Grey levels added to a crop's contrast before dividing by it, so that a blank crop's noise stays noise."""


@dataclass(frozen=True)
class Size:
    backbone: str
    strides: tuple[int, ...]
    """Of the backbone's maps that make the pyramid."""
    height: int
    width: int
    fusion_stages: int
    patch: int
    layers: int
    transformer_width: int
    heads: int
    branch_width: int
    pooling: Literal["max", "mean"]
    clears_haze: bool
    """Whether each crop is brought to one brightness and contrast, which undoes even fog."""
    pools_pyramid: bool
    """Whether the global part pools the backbone's own maps, which carry over best to unseen ships."""


SIZES = {
    # Section 3.8.2's four maps, and section 3.5's 1,024 patches and 12 layers. The paper gives no widths.
    "paper": Size("resnet50.a1_in1k", (2, 4, 8, 16), 256, 256, 4, 4, 12, 256, 8, 1024, "max", False, False),
    "edge": Size("resnet18.a1_in1k", (8, 16), 96, 288, 2, 2, 2, 96, 3, 512, "mean", True, True),
}


@dataclass(frozen=True)
class Design:
    """Which network to build. Each of the paper's modules can be left out, as in its table 4."""

    size: str = "edge"
    stripes: int = 3
    fusion: bool = True
    occlusion: bool = True
    transformer: bool = True
    branches: Literal["fgsr", "mgn", "none"] = "fgsr"
    """`mgn` cuts both striped branches into rows, the second into one fewer."""


class Features(NamedTuple):
    parts: Tensor  # batch × parts × width: 9 × 256 in the whole design
    fused: Tensor  # batch × 256 × h × w
    occlusion: Tensor  # batch × 1 × h × w
    pooled: list[Tensor]  # for each part, batch × the values that it is reduced from


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class PyramidFusion(nn.Module):
    """Section 3.4."""

    def __init__(self, channels: list[int], stages: int) -> None:
        super().__init__()
        self.reduce = nn.ModuleList(_convolution(count, PART_WIDTH, 1) for count in channels)
        self.laterals = nn.ModuleList(
            _convolution(PART_WIDTH, PART_WIDTH, 1) for _ in range((stages - 1) * len(channels))
        )

    def forward(self, pyramid: list[Tensor]) -> Tensor:
        levels = [reduce(level).relu() for reduce, level in zip(self.reduce, pyramid, strict=True)]
        finest = [levels[0]]
        for index, lateral in enumerate(self.laterals):  # equation 1: each stage goes from coarse to fine
            level = len(levels) - 1 - index % len(levels)
            levels[level] = lateral(levels[level])
            if level + 1 < len(levels):
                levels[level] = levels[level] + functional.interpolate(levels[level + 1], scale_factor=2.0)
            if level == 0:
                finest.append(levels[0])
        return sum(finest[1:], finest[0]) / len(finest)  # equation 2


class OneLevel(nn.Module):
    """In place of the fusion (section 3.11.1): the backbone's last map alone."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.reduce, self.scale = _convolution(channels[-1], PART_WIDTH, 1), 2.0 ** (len(channels) - 1)

    def forward(self, pyramid: list[Tensor]) -> Tensor:
        return functional.interpolate(self.reduce(pyramid[-1]).relu(), scale_factor=self.scale)


class TransformerLayer(nn.Module):
    """Equations 4 and 5."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.query_key_value(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class Occlusion(nn.Module):
    """Section 3.5: a map in 0..1 that is high where the ship's looks last."""

    def __init__(self, size: Size, transformer: bool) -> None:
        super().__init__()
        self.patch = size.patch
        self.grid = size.height // size.strides[0] // size.patch, size.width // size.strides[0] // size.patch
        self.embed = nn.Conv2d(PART_WIDTH, size.transformer_width, size.patch, size.patch)  # equation 3
        self.positions = nn.Parameter(0.02 * torch.randn(1, self.grid[0] * self.grid[1], size.transformer_width))
        layers = (TransformerLayer(size.transformer_width, size.heads) for _ in range(size.layers * transformer))
        self.encoder = nn.Sequential(*layers, nn.LayerNorm(size.transformer_width))
        self.smooth = nn.Linear(size.transformer_width, 1)  # equation 6: a 1×1 convolution, on tokens
        nn.init.ones_(self.smooth.bias)  # equation 8 multiplies two means, so it has no gradient where both are 0

    def forward(self, fused: Tensor) -> Tensor:
        tokens = self.encoder(self.embed(fused).flatten(2).transpose(1, 2) + self.positions)
        smooth = self.smooth(tokens).reshape(-1, 1, *self.grid)
        rows, columns = smooth.mean(3, keepdim=True), smooth.mean(2, keepdim=True)  # equation 7
        return functional.interpolate(torch.sigmoid(rows * columns), scale_factor=float(self.patch))  # equation 8


def _branch(size: Size, stride: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    width, reached = PART_WIDTH, size.strides[0]
    while reached < stride:
        reached *= 2
        narrower = max(size.branch_width * reached // 32, PART_WIDTH)
        layers += [_convolution(width, narrower, 3, 2), nn.ReLU()]
        width = narrower
    return nn.Sequential(*layers, _convolution(width, size.branch_width, 1), nn.ReLU())


class Reduction(nn.Module):
    """Section 3.6's 1×1 convolution, on pooled values."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)

    def forward(self, pooled: Tensor) -> Tensor:
        return self.norm(self.linear(pooled))


def _pooled(region: Tensor, size: Size) -> Tensor:
    return region.amax((2, 3)) if size.pooling == "max" else region.mean((2, 3))


def _stripes(length: int, count: int) -> list[slice]:
    return [slice(length * index // count, -(-length * (index + 1) // count)) for index in range(count)]


class Identity(nn.Module):
    """Section 3.6: a global, a horizontal and a vertical branch, each pooled whole, and the last two in stripes."""

    def __init__(self, size: Size, channels: list[int], stripes: int, mgn: bool) -> None:
        super().__init__()
        self.size = size
        self.whole = None if size.pools_pyramid else _branch(size, 32)  # table 2's map sizes
        self.horizontal, self.vertical = _branch(size, 16), _branch(size, 16)
        self.rows = _stripes(size.height // 16, stripes)
        self.others: list[tuple[slice, slice]] = (
            [(rows, slice(None)) for rows in _stripes(size.height // 16, stripes - 1)]
            if mgn
            else [(slice(None), columns) for columns in _stripes(size.width // 16, stripes)]
        )
        other = "horizontal" if mgn else "vertical"
        self.names = ["global", "horizontal_global", f"{other}_global"]
        self.names += ["horizontal"] * len(self.rows) + [other] * len(self.others)
        widths = [sum(channels) if size.pools_pyramid else size.branch_width]
        widths += [size.branch_width] * (len(self.names) - 1)
        self.reduce = nn.ModuleList(Reduction(width, PART_WIDTH) for width in widths)

    def forward(self, masked: Tensor, pyramid: list[Tensor]) -> list[Tensor]:
        horizontal, vertical = self.horizontal(masked), self.vertical(masked)
        regions = [horizontal, vertical, *(horizontal[:, :, rows] for rows in self.rows)]
        regions += [vertical[:, :, rows, columns] for rows, columns in self.others]
        whole = (
            _pooled(self.whole(masked), self.size)
            if self.whole
            else torch.cat([functional.normalize(_pooled(level, self.size)) for level in pyramid], 1)
        )
        return [whole, *(_pooled(region, self.size) for region in regions)]


class OneBranch(nn.Module):
    """In place of the branches (section 3.11.3): three convolutions, and one part of 1,024 values."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size, self.names = size, ["global"]
        layers = (layer for _ in range(3) for layer in (_convolution(PART_WIDTH, PART_WIDTH, 3, 2), nn.ReLU()))
        self.whole = nn.Sequential(*layers)
        self.reduce = nn.ModuleList([Reduction(PART_WIDTH, _PLAIN_WIDTH)])

    def forward(self, masked: Tensor, _pyramid: list[Tensor]) -> list[Tensor]:
        return [_pooled(self.whole(masked), self.size)]


class FgsrNet(nn.Module):
    def __init__(self, design: Design, pretrained: bool = False) -> None:
        """`pretrained` downloads the backbone's ImageNet weights."""
        super().__init__()
        self.design, self.size = design, (size := SIZES[design.size])
        levels = [stride.bit_length() - 2 for stride in size.strides]
        self.backbone = timm.create_model(size.backbone, pretrained=pretrained, features_only=True, out_indices=levels)
        channels = self.backbone.feature_info.channels()
        self.fusion = PyramidFusion(channels, size.fusion_stages) if design.fusion else OneLevel(channels)
        self.occlusion = Occlusion(size, design.transformer) if design.occlusion else None
        self.identity = (
            OneBranch(size)
            if design.branches == "none"
            else Identity(size, channels, design.stripes, design.branches == "mgn")
        )
        self.part_width = _PLAIN_WIDTH if design.branches == "none" else PART_WIDTH

    def forward(self, crops: Tensor) -> Features:
        """`crops` is batch × height × width × 3, BGR, uint8."""
        pixels = crops.float().permute(0, 3, 1, 2)[:, [2, 1, 0]]
        if self.size.clears_haze:
            pixels = pixels - pixels.mean((2, 3), keepdim=True)
            pixels = pixels / (pixels.square().mean((1, 2, 3), keepdim=True).sqrt() + _FLATTEST)
        else:
            mean, spread = (pixels.new_tensor(v).view(3, 1, 1) for v in ((123.7, 116.3, 103.5), (58.4, 57.1, 57.4)))
            pixels = (pixels - mean) / spread
        pyramid = self.backbone(pixels.contiguous(memory_format=torch.channels_last))
        fused = self.fusion(pyramid)
        occlusion = self.occlusion(fused) if self.occlusion else torch.ones_like(fused[:, :1])
        masked = [level * functional.avg_pool2d(occlusion, 2**number) for number, level in enumerate(pyramid)]
        pooled = self.identity(fused * occlusion, masked)
        parts = torch.stack([reduce(values) for reduce, values in zip(self.identity.reduce, pooled, strict=True)], 1)
        return Features(parts, fused, occlusion, pooled)

    def from_both_sides(self, crops: Tensor) -> Features:
        """A ship that comes back shows its other side, so the parts of each crop and its mirror image are averaged."""
        pixels, count = crops.float(), len(crops)
        parts, fused, occlusion, pooled = self(torch.cat([pixels, pixels.flip(2)]))
        parts, *pooled = ((values[:count] + values[count:]) / 2 for values in (parts, *pooled))
        return Features(parts, fused[:count], occlusion[:count], pooled)


class Describer(nn.Module):
    """What the station runs: one crop to its unit vector, the type classifier's 256×7×7 map and its occlusion map."""

    def __init__(self, network: FgsrNet) -> None:
        super().__init__()
        self.network = network
        size = network.size
        self.rows = nn.Buffer(_averaging(size.height // size.strides[0]).T.contiguous())
        self.columns = nn.Buffer(_averaging(size.width // size.strides[0]))

    def forward(self, crop: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        parts, fused, occlusion, _ = self.network.from_both_sides(crop)
        return functional.normalize(parts.flatten(1)), self.rows @ fused @ self.columns, occlusion


def _averaging(length: int) -> Tensor:
    """length × 7: adaptive average pooling as a matrix, which every runtime can run."""
    return functional.adaptive_avg_pool1d(torch.eye(length), TYPE_MAP_SIDE)
