import json
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import BackendName, Images, Json, ModelFile
from riverlens.core.errors import RiverlensError


def embed(
    images: Images,
    out: Annotated[Path, typer.Option(metavar="FILE.npy", help="Gets one row for each image, in order.")],
    model: ModelFile = None,
    backend: BackendName = "auto",
    as_json: Json = False,
) -> None:
    """Write each crop's unit-length FGSR-Net vector."""
    import numpy as np

    from riverlens.cli.image_inputs import ImageInputs
    from riverlens.inference.embedder import Embedder

    inputs = ImageInputs(images)
    if out.resolve() in {path.resolve() for path in inputs.paths}:
        raise RiverlensError(f"--out would overwrite the input {out}. Give a name that ends in .npy.")
    if not out.parent.is_dir():
        raise RiverlensError(f"--out {out} is in a directory that does not exist. Create {out.parent} first.")
    embedder = Embedder(model, backend)
    vectors = np.array([looks.vector for looks in embedder.embed_all(image for _, image in inputs.read_images())])
    # Callers match rows to file arguments by index, so an array with one missing would misalign the rest.
    skipped_arguments = set(images).intersection(inputs.paths).difference(inputs.read_paths)
    if skipped_arguments or not inputs.read_paths:
        inputs.raise_deferred_errors(f"{out} was not written.")
    with out.open("wb") as file:
        np.save(file, vectors)
    summary = {"file": str(out), "vectors": len(vectors), "values": vectors.shape[1], "model": embedder.model.id}
    message = "Wrote {vectors} × {values} values to {file}, from model {model}.".format(**summary)
    index_path = out.with_suffix(".images.txt")
    if inputs.read_paths != images or index_path.exists():
        index_path.write_bytes(b"".join(bytes(path) + b"\n" for path in inputs.read_paths))
        message += f" {index_path} names each row's image."
    print(json.dumps(summary | {"images": list(map(str, inputs.read_paths))}) if as_json else message)
    inputs.raise_deferred_errors()
