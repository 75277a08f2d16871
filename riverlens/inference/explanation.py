"""The type classifier's working, laid out to be read."""

from collections.abc import Iterator
from typing import NamedTuple

from riverlens.core.reports import Particulars
from riverlens.inference.classifier import Classified, Classifier

_ANY_SHIP = Particulars.from_ais(None, None, (1, 1, 1, 1), 1)
"""A condition's weight depends only on which fields are known."""


class Weighed(NamedTuple):
    label: str
    condition: str
    weight: float
    truth: float


def conditions_of(classifier: Classifier, answer: Classified) -> list[Weighed]:
    """Each that applies to the ship. Rule by rule, the one that adds most to the rule's truth comes first."""
    book, working = classifier.rulebook, answer.working
    weights, truths = working.weights[answer.row].tolist(), working.truths[answer.row].tolist()
    terms = working.terms(book.orness, answer.row)
    order = sorted(range(len(terms)), key=lambda k: (classifier.labels.index(book.conditions[k].label), -terms[k]))
    return [
        Weighed(
            book.conditions[k].label,
            book.conditions[k].words(answer.quantities),
            round(weights[k], 6),
            round(truths[k], 4),
        )
        for k in order
        if weights[k] > 0
    ]


def working_lines(classifier: Classifier, answer: Classified, whole: bool) -> Iterator[str]:
    """Each rule's truth, with all its conditions or only the strongest."""
    working, conditions = answer.working, conditions_of(classifier, answer)
    if conditions:
        yield f"  It learned from about {working.alike[answer.row, 0]:.0f} ships of this size."
    if answer.looks:
        yield f"  The picture counts {working.trust[0, 0]:.0%}, by how like the training pictures it is."
    for label in classifier.labels:
        facts = [f"rule truth {answer.rules[label]:.2f}"] * bool(conditions)
        facts += [f"looks ×{answer.looks[label]:.2f}"] if answer.looks else []
        yield f"  {label}: {', '.join(facts) or 'no rule applies'}"
        for item in [item for item in conditions if item.label == label][: None if whole else 1]:
            yield f"    weight {item.weight:.4f}  truth {item.truth:.2f}  {item.condition}"


def rule_set(classifier: Classifier) -> list[Weighed]:
    """Every condition, heaviest first in each rule, as weighted when all fields are known. No truth is meant."""
    (answer,) = classifier.classify([_ANY_SHIP])
    weighed = (
        Weighed(condition.label, condition.words(), round(weight, 6), 0)
        for condition, weight in zip(classifier.rulebook.conditions, answer.working.weights[0].tolist(), strict=True)
    )
    return sorted(weighed, key=lambda item: (classifier.labels.index(item.label), -item.weight))
