"""Ship type from fuzzy rules on AIS dimensions, with slopes that a picture sets: the neuro-fuzzy paper's figure 3."""

import torch
from torch import Tensor, nn

from riverlens.inference.rules import Rulebook
from riverlens.models.familiarity import KnownPictures, KnownShips
from riverlens.models.fgsr import PART_WIDTH
from riverlens.models.fuzzy_rules import FuzzyRules

A1_WIDTH, _A2_WIDTH, _CHANNELS = 512, 256, 96
_DOUBT = 0.7
"""The rules' answer is mixed with a vague one, which weighs as much as this many training ships of that size."""
_VAGUENESS = 0.35
"""The vague answer is each class's count among ships of that length, to this power. With none alike it is even."""


def dense(inputs: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.Dropout(dropout), nn.ReLU())


def convolutional_branch() -> nn.Sequential:
    """From a 256×7×7 map as far as a1. The paper gives no kernels or channels."""
    return nn.Sequential(
        nn.BatchNorm2d(PART_WIDTH),
        *(nn.Conv2d(PART_WIDTH, _CHANNELS, 1), nn.BatchNorm2d(_CHANNELS), nn.ReLU()),
        *(nn.Conv2d(_CHANNELS, _CHANNELS, 3, 2), nn.BatchNorm2d(_CHANNELS), nn.ReLU()),
        nn.Flatten(),
        dense(_CHANNELS * 3 * 3, A1_WIDTH, 0.3),
    )


class Eye(nn.Module):
    """The upper branch as far as a2, and what the picture alone says of each class."""

    def __init__(self, labels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(convolutional_branch(), dense(A1_WIDTH, _A2_WIDTH, 0.2))
        self.looks, self.known = nn.Linear(_A2_WIDTH, labels), KnownPictures(PART_WIDTH)
        self.taught = nn.Buffer(torch.zeros(labels))
        """1 for each class whose looks it has learned."""

    def evidence(self, logits: Tensor) -> Tensor:
        """The log of how many times likelier the picture makes each class. It was taught them in equal shares."""
        shares = (logits + 30 * (self.taught - 1)).log_softmax(1)
        return self.taught * (shares + self.taught.sum().clamp(min=1).log())


class NeuroFuzzy(nn.Module):
    def __init__(self, rulebook: Rulebook, ships: KnownShips) -> None:
        super().__init__()
        self.rules, self.ships, self.eye = FuzzyRules(rulebook), ships, Eye(len(rulebook.classes))
        self.slopes = nn.Linear(_A2_WIDTH, self.rules.slopes.numel(), bias=False)  # o1
        nn.init.zeros_(self.slopes.weight)

    def steeper(self, features: Tensor) -> Tensor:
        return self.slopes(features).reshape(-1, *self.rules.slopes.shape)

    def forward(self, type_map: Tensor, pictured: Tensor, measures: Tensor) -> tuple[Tensor, ...]:
        """`type_map` is n × 256×7×7, `pictured` n × 1, and `measures` ships × 7 (-1 is unknown); n is 1 or ships.

        It gives what `inference.classifier.Outputs` lists.
        """
        trust, features = pictured * self.eye.known(type_map.mean((2, 3))), self.eye.branch(type_map)
        logits, rules, weights, truths = self.rules(measures, self.steeper(trust * features))
        as_long, as_large = self.ships(measures)
        alike = as_large.sum(1, keepdim=True)
        vague = (_VAGUENESS * alike / (alike + _DOUBT) * (as_long + 0.01).log()).softmax(1)
        looks = torch.exp(trust * self.eye.evidence(self.eye.looks(features)))
        odds = (alike * logits.softmax(1) + _DOUBT * vague) * looks
        return odds / odds.sum(1, keepdim=True), rules, weights, truths, alike, looks, trust
