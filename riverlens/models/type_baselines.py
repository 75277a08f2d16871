"""What the neuro-fuzzy paper's table 4 holds its classifier against, and gradient boosting."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor, nn
from torch.nn import functional

from riverlens.core.boxes import Array
from riverlens.core.reports import MEASURES
from riverlens.models.neuro_fuzzy import A1_WIDTH, convolutional_branch, dense
from riverlens.models.train_type import Recipe, batches, descend, picture_steps, shown
from riverlens.models.typed_ships import TypedShips

TABULAR: dict[str, Callable[[], Any]] = {
    "tree": lambda: DecisionTreeClassifier(max_depth=6, random_state=0),
    "kNN": lambda: KNeighborsClassifier(weights="distance"),
    "naive Bayes": GaussianNB,
    "logistic regression": lambda: LogisticRegression(max_iter=500),
    "LDA": LinearDiscriminantAnalysis,
    "SVM": SVC,
    "gradient boosting": lambda: HistGradientBoostingClassifier(random_state=0),
}
_B1_WIDTH, _B_WIDTH, _BILINEAR_WIDTH = 256, 64, 32
"""The paper gives only the first."""


def tabular_types(name: str, ships: TypedShips, balance: float, measures: Array) -> Array:
    """Learns from `ships`, with the same weights as our classifier where it can, and types the `measures`."""
    scaling = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), FunctionTransformer(np.log1p), StandardScaler()
    )
    model = TABULAR[name]()
    weights = {"sample_weight": ships.weights(balance)} if has_fit_parameter(model, "sample_weight") else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a baseline that does not converge shows it in its score
        return model.fit(scaling.fit_transform(ships.measures), ships.types, **weights).predict(
            scaling.transform(measures)
        )


class ImageAlone(nn.Module):
    """In place of the paper's Faster R-CNN: a classifier on the same maps."""

    def __init__(self, labels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(convolutional_branch(), nn.Linear(A1_WIDTH, labels))

    def forward(self, type_map: Tensor, _measures: Tensor) -> Tensor:
        return self.layers(type_map)


class Bilinear(nn.Module):
    """Figure 4."""

    def __init__(self, labels: int) -> None:
        super().__init__()
        self.picture = convolutional_branch()
        self.fields = nn.Sequential(
            nn.BatchNorm1d(len(MEASURES)),
            dense(len(MEASURES), _B1_WIDTH, 0.0),
            dense(_B1_WIDTH, _B1_WIDTH, 0.1),
            dense(_B1_WIDTH, _B_WIDTH, 0.1),
        )
        self.bilinear = nn.Linear(A1_WIDTH, _BILINEAR_WIDTH * _B_WIDTH, bias=False)
        """As `nn.Bilinear` computes, many times faster."""
        self.out = nn.Sequential(
            nn.BatchNorm1d(_BILINEAR_WIDTH), nn.Dropout(0.1), nn.ReLU(), nn.Linear(_BILINEAR_WIDTH, labels)
        )

    def forward(self, type_map: Tensor, measures: Tensor) -> Tensor:
        matrices = self.bilinear(self.picture(type_map)).unflatten(1, (_BILINEAR_WIDTH, _B_WIDTH))
        return self.out((matrices * self.fields((measures + 1.5).log())[:, None]).sum(2))


def train_baseline(kind: type[ImageAlone | Bilinear], ships: TypedShips, recipe: Recipe, seed: int) -> nn.Module:
    """The bilinear one has the fields to learn as well, so beside our two-stage recipe it gets twice the epochs."""
    torch.manual_seed(seed)
    network, drawn = kind(len(ships.classes)).train(), batches(ships, recipe, np.random.default_rng(seed))
    recipe = replace(recipe, epochs=recipe.epochs * (2 if kind is Bilinear and recipe.extended else 1))

    def loss() -> Tensor:
        maps, measures, types, weights = next(drawn)
        return (weights * functional.cross_entropy(network(maps, shown(measures)), types, reduction="none")).mean()

    descend("a baseline", [(network.parameters(), recipe.rate)], picture_steps(ships, recipe), loss, recipe.extended)
    return network.eval()
