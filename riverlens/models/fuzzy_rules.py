"""Crisp rules on AIS dimensions, made fuzzy so that they can learn.

Equation numbers are those of "Logic Rules Meet Deep Learning: A Novel Approach for Ship Type Classification".
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from riverlens.core.reports import MEASURES
from riverlens.inference.rules import QUANTITIES, TERMS, Comparison, Condition, Rulebook, rounded

_SOFTNESS, _LEAST_SOFTNESS = 0.03, (0.15, 0.005)
"""A slope of 1 spans this share of the threshold, and so many metres or so much of a ratio more."""
_TINY = 1e-20


class Reasoning(NamedTuple):
    logits: Tensor  # ships × labels
    rules: Tensor  # ships × labels: each rule's truth
    weights: Tensor  # ships × conditions: they sum to 1 in a rule, and are 0 where a needed field is unknown
    truths: Tensor  # ships × conditions


class FuzzyRules(nn.Module):
    """Comparisons lie in a table of conditions × places, in which short conditions leave places empty."""

    def __init__(self, rulebook: Rulebook) -> None:
        super().__init__()
        self.rulebook, conditions, labels = rulebook, rulebook.conditions, list(rulebook.classes)
        table = nn.utils.rnn.pad_sequence(
            [
                torch.tensor([(item.column, item.value, 1 if item.above else -1) for item in condition.comparisons])
                for condition in conditions
            ],
            batch_first=True,
        )
        column, centre, sign = table.unbind(2)
        span = _SOFTNESS * centre + torch.where(column < len(MEASURES), *_LEAST_SOFTNESS)
        self.terms = nn.Buffer(torch.tensor(TERMS).T.contiguous())
        self.column, self.centre, self.gain = (
            nn.Buffer(column.long()),
            nn.Buffer(centre.clone()),
            nn.Buffer(sign / span),
        )
        self.share = nn.Buffer(sign.abs() / sign.abs().sum(1, keepdim=True))
        self.needs = nn.Buffer((functional.one_hot(self.column, len(QUANTITIES)) * sign.abs()[..., None]).sum(1).T)
        owners = torch.tensor([labels.index(condition.label) for condition in conditions])
        self.rule_of = nn.Buffer(functional.one_hot(owners, len(labels)).float())

        self.slopes = nn.Parameter(torch.full_like(centre, 0.5))
        self.shifts = nn.Parameter(torch.zeros_like(centre))
        """Of the thresholds, in spans."""
        # Each depends on which fields are known. A softmax over five truths cannot pass 0.40, hence the scale.
        self.log_weights, self.log_scale, self.bias = (
            nn.Linear(len(MEASURES), width) for width in (len(conditions), 1, len(labels))
        )
        for layer, start in (self.log_weights, 0.0), (self.log_scale, 2.0), (self.bias, 0.0):
            nn.init.zeros_(layer.weight)
            nn.init.constant_(layer.bias, start)

    def forward(self, measures: Tensor, steeper: Tensor | float = 0.0) -> Reasoning:
        """`measures` is ships × 7, with -1 for unknown. `steeper` is a picture's part in the slopes."""
        orness, unknown = self.rulebook.orness, (measures < 0).float()
        filled, lacking = (
            functional.pad(values, (0, 1), value=one) for values, one in ((measures.abs(), 1.0), (unknown, 0.0))
        )
        quantities = filled[:, self.terms[0]] / filled[:, self.terms[1]]
        applies = ((lacking[:, self.terms[0]] + lacking[:, self.terms[1]]) @ self.needs < 0.5).float()
        # Softplus, not the paper's leaky ReLU: a negative slope would reverse a comparison under its printed rule.
        slopes = functional.softplus(self.slopes + steeper)
        memberships = torch.sigmoid(  # equation 3
            (quantities[:, self.column] * self.gain - (self.centre * self.gain + self.shifts)) * slopes
        )
        truths = torch.log((torch.exp(-orness * memberships) * self.share).sum(2)) / -orness  # table 1's conjunction
        weights = applies * self.log_weights(unknown).exp()
        weights = weights / (weights @ self.rule_of @ self.rule_of.T + _TINY)
        # Equation 6. As the weights sum to 1 the sum is at least 1, but for a rule that has no condition left.
        rules = torch.log(((weights * torch.exp(orness * truths)) @ self.rule_of).clamp(min=1)) / orness
        return Reasoning(self.log_scale(unknown).exp() * rules + self.bias(unknown), rules, weights, truths)

    @torch.no_grad()
    def settle(self) -> None:
        """Rounds the learned thresholds and writes them into the rulebook, so that the printed rule is the one used."""
        moved = self.centre + (self.shifts / self.gain).nan_to_num(0, 0, 0)
        self.centre.copy_(torch.tensor([[rounded(value) for value in row] for row in moved.tolist()]))
        self.shifts.zero_()
        conditions = (
            Condition(
                label=condition.label,
                comparisons=tuple(
                    Comparison(quantity=item.quantity, above=item.above, value=rounded(value))
                    for item, value in zip(condition.comparisons, row, strict=False)
                ),
            )
            for condition, row in zip(self.rulebook.conditions, self.centre.tolist(), strict=True)
        )
        self.rulebook = self.rulebook.model_copy(update={"conditions": tuple(conditions)})
