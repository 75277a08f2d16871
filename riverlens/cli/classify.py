import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riverlens.cli.options import BackendName, Json, ModelFile
from riverlens.core.errors import RiverlensError

if TYPE_CHECKING:
    from riverlens.core.boxes import Array
    from riverlens.inference.classifier import Classified, Classifier


def classify(
    images: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[IMAGE...]", help="Photos or crops of one ship each, or directories of them."),
    ] = None,
    vessels: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="AIS fields: mmsi, to_bow, to_stern, to_port, to_starboard, draught."),
    ] = None,
    length: Annotated[
        float | None, typer.Option(metavar="METRES", min=1, max=500, help="The pictured ship's, if AIS gives none.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show every condition's weight and truth.")] = False,
    rules: Annotated[bool, typer.Option("--rules", help="Print the whole rule set, and classify nothing.")] = False,
    model: ModelFile = None,
    backend: BackendName = "auto",
    as_json: Json = False,
) -> None:
    """Give a ship's type, and the rule behind it, from a picture, AIS fields or both."""
    from riverlens.ais.vessel_csv import read_vessels
    from riverlens.cli.image_inputs import ImageInputs
    from riverlens.core.reports import Particulars
    from riverlens.inference.classifier import Classifier
    from riverlens.inference.detector import Detector
    from riverlens.inference.explanation import working_lines
    from riverlens.inference.subject import subject_of

    if rules == bool(images or vessels):
        raise RiverlensError("Give a picture of a ship, --vessels with a CSV of AIS fields, or both; or --rules alone.")
    if length and not images:
        raise RiverlensError("--length is that of a pictured ship. Give the picture too.")
    classifier = Classifier(model, backend)
    if rules:
        print(*_rule_lines(classifier, as_json), sep="\n")
        return
    ships = [(row.mmsi, row.particulars) for row in read_vessels(vessels)] if vessels else [(None, Particulars())]
    inputs = ImageInputs(images or [])

    def print_answers(path: Path | None, type_map: "Array | None") -> None:
        answers = classifier.classify([ship for _, ship in ships], type_map, length)
        has_many_images = len(inputs.paths) > 1
        for (mmsi, _), answer in zip(ships, answers, strict=True):
            if as_json:
                print(_as_json(classifier, path, mmsi, answer, explain))
                continue
            subject = path if mmsi is None else f"{path}, {mmsi}" if has_many_images else mmsi
            print(f"{subject}: {_worded(answer)}")
            if explain or not (vessels or has_many_images):
                print(*working_lines(classifier, answer, explain), sep="\n")

    if not images:
        print_answers(None, None)
        return
    detector = Detector(backend=backend)
    embedder = classifier.embedder()
    for path, image in inputs.read_images():
        print_answers(path, embedder.embed(subject_of(image, detector)).type_map)
    inputs.raise_deferred_errors()


def _worded(answer: "Classified") -> str:
    ranked = sorted(answer.probabilities.items(), key=lambda item: -item[1])
    return (
        f"{answer.label} ({', '.join(f'{label} {chance:.2f}' for label, chance in ranked)})"
        + f" because {answer.because}" * bool(answer.because)
        + f"; it is not {answer.declared}, as it declares" * answer.mismatch
    )


def _as_json(classifier: "Classifier", path: Path | None, mmsi: int | None, answer: "Classified", explain: bool) -> str:
    from pydantic_core import to_json

    from riverlens.inference.explanation import conditions_of

    row: dict[str, object] = {
        "mmsi": mmsi,
        "type": answer.label,
        "probabilities": answer.probabilities,
        "source": answer.source,
        "because": answer.because,
        "declared": answer.declared,
        "type_mismatch": answer.mismatch,
        "rules": answer.rules,
        "looks": answer.looks,
        "file": path and os.fsencode(path).decode(errors="replace"),
    }
    if explain:
        row["conditions"] = [item._asdict() for item in conditions_of(classifier, answer)]
    return to_json(row).decode()


def _rule_lines(classifier: "Classifier", as_json: bool) -> Iterator[str]:
    import json
    from itertools import groupby

    from riverlens.inference.explanation import rule_set

    for label, conditions in groupby(rule_set(classifier), lambda item: item.label):
        for place, (_, condition, weight, _) in enumerate(conditions):
            yield (
                json.dumps({"label": label, "condition": condition, "weight": weight})
                if as_json
                else f"{'  or' if place else f'{label} if':<14}{weight:.4f}  {condition}"
            )
