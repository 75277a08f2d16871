import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from riverlens.cli.options import BackendName, Json, ModelFile

if TYPE_CHECKING:
    from riverlens.inference.reid_score import Score


def eval_reid(
    dataset: Annotated[
        Path, typer.Argument(metavar="DATASET", help="A folder with a labels.csv, or in the style of Market-1501.")
    ],
    parts: Annotated[bool, typer.Option("--parts", help="Also score each part of the vector alone.")] = False,
    unknown: Annotated[
        bool, typer.Option("--unknown", help="Keep pictures with no identity in the gallery, as wrong answers.")
    ] = False,
    model: ModelFile = None,
    backend: BackendName = "auto",
    as_json: Json = False,
) -> None:
    """Score the embedder on labelled close-ups."""
    from riverlens.inference.embedder import Embedder
    from riverlens.inference.reid_folder import read_reid_folder
    from riverlens.inference.reid_parts import part_columns
    from riverlens.inference.reid_score import embed_samples, score_vectors, scored_samples
    from riverlens.video.frames import read_image

    embedder = Embedder(model, backend)
    columns: dict[str, Any] = {**(part_columns(embedder) if parts else {}), "all": slice(None)}
    samples = scored_samples(read_reid_folder(dataset, unknown))
    vectors = embed_samples(embedder, samples, read_image)
    scores = ((title, score_vectors(samples, vectors[:, chosen])) for title, chosen in columns.items())
    rows = (json.dumps({"model": str(embedder.model.path), "parts": title, **score_row(s)}) for title, s in scores)
    for line in rows if as_json else score_lines(scores):
        print(line, flush=True)


def score_row(score: "Score") -> dict[str, object]:
    counts = {name: value for name, value in vars(score).items() if name != "draws"}
    figures = {name: figure._asdict() for name, figure in score.figures.items()}
    return {**counts, "enough_strangers": score.enough_strangers, **figures}


def score_lines(scores: Iterable[tuple[str, "Score"]]) -> Iterator[str]:
    """A table with a row for each score, all on the same pictures."""
    from riverlens.inference.reid_score import ENOUGH_STRANGERS

    for place, (title, score) in enumerate(scores):
        if not place:
            heads = (name.capitalize().replace("_", "-").replace("Map", "mAP") for name in score.draws)
            yield f"{'% (95% interval)':<17}" + "".join(f"{head:>16}" for head in heads)
        cells = (f"{100 * value:.1f} ({100 * low:.0f}-{100 * high:.0f})" for value, low, high in score.figures.values())
        yield f"{title:<17}" + "".join(f"{cell:>16}" for cell in cells)
    yield f"{score.queries} queries of {score.identities} identities, in a gallery of {score.gallery} pictures."
    yield (
        f"Named: of {score.returning_passages} returning passages, those named rightly at a threshold that names "
        f"at most 1% of {score.stranger_trials} stranger trials."
    )
    if not score.enough_strangers:
        yield f"That is too few trials to show a 1% rate of false names, which takes {ENOUGH_STRANGERS}."
