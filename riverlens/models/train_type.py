"""Trains the neuro-fuzzy classifier to answer from AIS fields, from a picture, or from both."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from riverlens.core.boxes import Array
from riverlens.core.errors import RiverlensError
from riverlens.core.reports import MEASURES
from riverlens.inference.rules import QUANTITIES, Rulebook, quantities_of
from riverlens.models.cart_rules import extract_rule
from riverlens.models.familiarity import KnownShips
from riverlens.models.forest_teacher import Lessons, draw_ships, taught
from riverlens.models.neuro_fuzzy import Eye, NeuroFuzzy
from riverlens.models.typed_ships import LOOSE, TypedShips

log = logging.getLogger(__name__)


class Fields(NamedTuple):
    """What is often all that is known of a ship."""

    measures: tuple[str, ...]
    depth: float
    """Of the trees that are grown on them, as a share of the recipe's. 0 grows none."""
    share: float
    """Of the training examples."""


_FIELDS = (
    Fields(MEASURES, 1, 0.45),
    Fields(tuple(name for name in MEASURES if name != "draught"), 0.9, 0.35),  # class B, and most inland ships
    Fields(("length", "beam", "draught"), 0, 0.06),  # the inland message
    Fields(("length", "beam"), 0.5, 0.07),
    Fields(("length",), 0.4, 0.07),  # the camera
)
_CAMERA_ERROR = 0.08
"""Of a length that it measures."""
_SEA_BY_LENGTH = 0.15
"""The weight of a sea ship of which only the length is shown. It is on rivers that the camera measures one."""
_TREE_BALANCE = 0.5
_RULE_STEPS, _RULE_BATCH, _RULE_RATE, _SCALE_RATE = 1500, 256, 0.03, 0.01
_RULE_STEPS_A_SHIP, _LEAST_STEPS = 3, 150
_CHECKED_SHARE = 0.12
"""Of the pictures, kept from training to set how sure a picture may make it."""
_LEAST_PICTURED = 5
"""Ships or photos of a class, for its looks to be learned."""
_SMOOTHING = 0.03
_REPORT_EVERY_S = 20


@dataclass(frozen=True)
class Recipe:
    depth: int
    orness: float
    epochs: int
    """Over the pictures."""
    batch: int
    rate: float
    balance: float
    """See `TypedShips.weights`."""
    least_share: float
    """See `extract_rule`."""
    extended: bool
    """Whether it has what the paper has not: ratios, rules for missing fields, a teacher, and the looks' own say."""


RECIPES = {
    "paper": Recipe(6, 5.4, 100, 32, 1e-4, 0.0, 0.5, extended=False),  # section 5.3
    "best": Recipe(8, 5.4, 16, 128, 2e-3, 0.45, 0.25, extended=True),
}


def train_type(ships: TypedShips, recipe: Recipe, start: Eye | None = None, seed: int = 0) -> NeuroFuzzy:
    """`start` is an eye that has learned these classes elsewhere."""
    torch.manual_seed(seed)
    random, ships = np.random.default_rng(seed), ships.where(~ships.untyped)
    known = KnownShips.of(shown(ships.measures), torch.from_numpy(ships.types), len(ships.classes))
    network, pictured = NeuroFuzzy(grow_rules(ships, recipe), known), len(ships.pictures.maps) > 0
    if start and recipe.extended:
        network.eye = start
    if recipe.extended or not pictured:
        _learn_rules(network, ships, recipe, random)
    if pictured:
        _learn_pictures(network, ships, recipe, random)
    return network.eval()


def shown(measures: Array) -> Tensor:
    return torch.from_numpy(np.nan_to_num(measures, nan=-1)).float()


def grow_rules(ships: TypedShips, recipe: Recipe) -> Rulebook:
    quantities, weights = quantities_of(ships.measures), ships.weights(_TREE_BALANCE * recipe.extended)
    trees: list[tuple[Sequence[str], int]] = [(MEASURES, recipe.depth)]
    if recipe.extended:
        trees = [
            (
                [name for name in QUANTITIES if set(name.split("/")) <= set(fields)],
                math.ceil(share * recipe.depth - 0.5),
            )
            for fields, share, _ in _FIELDS
        ]
    conditions = dict.fromkeys(
        condition
        for index, label in enumerate(ships.classes)
        for names, depth in trees
        if depth
        for condition in extract_rule(
            label, quantities, ships.types == index, weights, names, depth, recipe.least_share
        )
    )
    if not conditions:
        raise RiverlensError("No dimension tells these ships' types apart, so there are no rules. Give more ships.")
    classes = {label: tuple(codes) for label, codes in ships.classes.items()}
    return Rulebook(classes=classes, conditions=tuple(conditions), orness=recipe.orness)


def descend(
    title: str, groups: Sequence[tuple[Iterable[Tensor], float]], steps: int, loss: Callable[[], Tensor], anneals: bool
) -> None:
    """Adam, on groups of weights that each have a rate."""
    optimiser = torch.optim.Adam([{"params": weights, "lr": rate} for weights, rate in groups], fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min(10 * (step + 1) / steps, (1 + math.cos(math.pi * step / steps)) / 2) if anneals else 1,
    )
    reported = time.monotonic()
    for step in range(1, steps + 1):
        optimiser.zero_grad()
        (value := loss()).backward()
        optimiser.step()
        schedule.step()
        if time.monotonic() - reported > _REPORT_EVERY_S:
            log.info("Learning %s: step %d of %d, loss %.2f.", title, step, steps, value.item())
            reported = time.monotonic()


def _partly_known(measures: Array, random: np.random.Generator) -> Array:
    kept = np.array([np.isin(MEASURES, fields.measures) for fields in _FIELDS])
    kept = kept[random.choice(len(_FIELDS), len(measures), p=[fields.share for fields in _FIELDS])]
    errors = np.exp(random.normal(0, _CAMERA_ERROR, len(kept)) * (kept.sum(1) == 1))
    return np.where(kept, measures * errors[:, None], np.nan)


def _learn_rules(network: NeuroFuzzy, ships: TypedShips, recipe: Recipe, random: np.random.Generator) -> None:
    rules, steps = network.rules, int(np.clip(_RULE_STEPS_A_SHIP * len(ships), _LEAST_STEPS, _RULE_STEPS))
    lessons = draw_ships(ships, recipe.balance, steps * _RULE_BATCH // 3, random)
    if recipe.extended:
        lessons = taught(lessons, ships, recipe.balance, random)

    def loss() -> Tensor:
        rows = random.integers(len(lessons.weights), size=_RULE_BATCH)
        measures, targets, weights, inland = Lessons(*(values[rows] for values in lessons))
        if recipe.extended:
            measures = _partly_known(measures, random)
            weights = weights * np.where(np.isnan(measures[:, 1]) & ~inland & ships.inland.any(), _SEA_BY_LENGTH, 1)
        logits = rules(shown(measures)).logits
        return -(logits.log_softmax(1) * torch.from_numpy(targets * weights[:, None]).float()).sum(1).mean()

    shapes = [rules.slopes, *rules.log_weights.parameters(), *[rules.shifts] * recipe.extended]
    scales = [*rules.log_scale.parameters(), *rules.bias.parameters()]
    descend("the rules", [(shapes, _RULE_RATE), (scales, _SCALE_RATE)], steps, loss, anneals=True)
    rules.settle()


class Batch(NamedTuple):
    maps: Tensor
    measures: Array
    types: Tensor
    weights: Tensor
    """They undo the drawing in equal shares."""


def batches(ships: TypedShips, recipe: Recipe, random: np.random.Generator) -> Iterator[Batch]:
    """Of pictured ships, without end. The extended recipe draws the classes in equal shares."""
    while True:
        pairs = ships.pairs(random)
        types = ships.types[pairs.ships]
        chances = np.bincount(types)[types] ** -float(recipe.extended)
        weights = ships.weights(recipe.balance)[pairs.ships]
        weights = weights / weights.sum() / (chances := chances / chances.sum())
        for rows in random.choice(len(types), (1 + len(types) // recipe.batch // 8, recipe.batch), p=chances):
            yield Batch(
                ships.maps_at(pairs.maps[rows]),
                ships.measures[pairs.ships[rows]],
                torch.from_numpy(types[rows]),
                torch.from_numpy(weights[rows]).float(),
            )


def picture_steps(ships: TypedShips, recipe: Recipe) -> int:
    return max(recipe.epochs * len(ships.pictures.maps) // recipe.batch, _LEAST_STEPS)


def _learn_as_in_the_paper(network: NeuroFuzzy, ships: TypedShips, recipe: Recipe, random: np.random.Generator) -> None:
    drawn, rules = batches(ships, recipe, random), network.train().rules

    def loss() -> Tensor:
        maps, measures, types, _ = next(drawn)
        logits = rules(shown(measures), network.steeper(network.eye.branch(maps))).logits
        return functional.cross_entropy(logits, types)  # equation 7

    weights = [weight for weight in network.parameters() if weight is not rules.shifts]
    descend("rules and slopes", [(weights, recipe.rate)], picture_steps(ships, recipe), loss, anneals=False)


def _learn_pictures(network: NeuroFuzzy, ships: TypedShips, recipe: Recipe, random: np.random.Generator) -> None:
    ships, checked = ships.split(_CHECKED_SHARE, 0)
    eye, pictures = network.eye, ships.pictures
    counts = np.bincount(np.unique([pictures.types, pictures.groups], axis=1)[0], minlength=len(ships.classes))
    if (counts >= _LEAST_PICTURED).sum() < 2 or not len(checked.pictures.maps):
        raise RiverlensError(
            f"Learning from pictures needs two classes with {_LEAST_PICTURED + 1} pictured ships each, or ten times as "
            "many photos. Add more, or give --no-pictures."
        )
    if recipe.extended:
        eye.taught.copy_(torch.from_numpy((counts >= _LEAST_PICTURED) | (LOOSE in pictures.ships)))
        _learn_looks(network, ships, recipe, random)
        _temper(network.eval().eye, checked)
    else:
        _learn_as_in_the_paper(network, ships, recipe, random)
    means = torch.from_numpy(ships.maps.mean((2, 3), np.float32))
    eye.known.learn(means[pictures.maps], means[checked.pictures.maps])
    network.rules.rulebook = network.rules.rulebook.model_copy(update={"real_pairs": LOOSE not in pictures.ships})


def _learn_looks(network: NeuroFuzzy, ships: TypedShips, recipe: Recipe, random: np.random.Generator) -> None:
    """The rules stay as they are, so that the answer without a picture does too."""
    eye = network.train().eye
    drawn = batches(ships, recipe, random)

    def loss() -> Tensor:
        maps, measures, types, weights = next(drawn)
        features = eye.branch(maps)
        evidence = eye.evidence(logits := eye.looks(features))
        ruled = network.rules(shown(_partly_known(measures, random)), network.steeper(features)).logits
        fused = functional.cross_entropy(ruled + evidence.detach(), types, reduction="none")  # equation 7
        alone = functional.cross_entropy(logits, types, reduction="none", label_smoothing=_SMOOTHING)
        return (weights * fused + eye.taught[types] * alone).mean()

    network.rules.requires_grad_(False)
    groups = [(eye.parameters(), recipe.rate), (network.slopes.parameters(), recipe.rate / 10)]
    descend("the pictures", groups, picture_steps(ships, recipe), loss, anneals=True)
    network.rules.requires_grad_(True)


@torch.no_grad()
def _temper(eye: Eye, checked: TypedShips) -> None:
    """On pictures that it has not seen, finds how sure of one it may be."""
    logits = torch.cat([eye.looks(eye.branch(checked.maps_at(rows))) for rows in in_parts(checked.pictures.maps)])
    types = torch.from_numpy(checked.pictures.types)
    shares = 1 / torch.bincount(types, minlength=len(checked.classes)).clamp(min=1) * eye.taught
    scales = torch.linspace(0.2, 1, 17)
    losses = [nn.NLLLoss(shares)(eye.evidence(scale * logits), types) for scale in scales]
    for weight in eye.looks.parameters():
        weight.mul_(scales[torch.stack(losses).nan_to_num().argmin()])


def in_parts(rows: Array) -> list[Array]:
    """Few enough at a time for a network to hold."""
    return np.array_split(rows, 1 + len(rows) // 512)
