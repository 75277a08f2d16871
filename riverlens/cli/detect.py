import json
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import BackendName, Images, Json, ModelFile, SearchWidth


def detect(
    images: Images,
    min_score: Annotated[float, typer.Option(min=0.0, max=1.0)] = 0.25,
    draw: Annotated[
        Path | None,
        typer.Option(metavar="DIRECTORY", help="Gets a copy of each image with its boxes. For one image, a file name."),
    ] = None,
    width: SearchWidth = 1280,
    model: ModelFile = None,
    backend: BackendName = "auto",
    as_json: Json = False,
) -> None:
    """Find the ships in pictures."""
    from riverlens.cli.annotated_images import plan_output_paths, write_annotated_image
    from riverlens.cli.image_inputs import ImageInputs
    from riverlens.inference.detector import Detector

    inputs = ImageInputs(images, draw)
    output_paths = plan_output_paths(images, inputs.paths, draw) if draw else {}
    detector = Detector(model, backend)
    for path, image in inputs.read_images():
        detections = detector.detect(image, width, min_score)
        ships = [{"box": [round(side, 1) for side in ship.box], "score": round(ship.score, 4)} for ship in detections]
        words = [
            f"{path}: {len(ships)} ship{'s' * (len(ships) != 1)}",
            *(f"  {ship['score']:.2f}  {ship['box']}" for ship in ships),
        ]
        row = {"file": str(path), "ships": ships}
        if draw:
            write_annotated_image(output_paths[path], image, detections)
            row["annotated"] = str(output_paths[path])
            words[0] += f", drawn in {output_paths[path]}"
        print(json.dumps(row) if as_json else "\n".join(words))
    inputs.raise_deferred_errors()
