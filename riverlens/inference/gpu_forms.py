"""The form that each kind of model takes on a GPU, and the trials that show whether it works there."""

from dataclasses import dataclass

import cv2
import numpy as np

from riverlens.core.boxes import Array, Image
from riverlens.core.reports import MEASURES
from riverlens.inference.model_file import PRECISION_KEY, Kind
from riverlens.inference.scaling import LARGEST_UPLOAD, LONGEST_SIDE, RULERS, with_rulers
from riverlens.inference.sessions import Session
from riverlens.inference.tensorrt import Ranges

MOST_SHIPS = 256
"""In one run of the classifier."""
TRIAL_SHIPS = np.array([[110, 11, 2.8, 98, 12, 5, 6], [24, 8, -1, 9, 15, 4, 4], [-1] * 7], np.float32)
_USUAL_PICTURE, _USUAL_SEARCH = (1, 672, 1920, 3), (448, 1280)
"""TensorRT chooses its kernels for these."""

type Inputs = dict[str, Array]


@dataclass(frozen=True)
class Form:
    kind: Kind
    precision: str
    batch: int = 1

    @classmethod
    def choices(cls, kind: Kind, stored: Session, batch: int = 1) -> list["Form"]:
        """Best first. The classifier is too small to gain from half precision."""
        if stated := stored.metadata.get(PRECISION_KEY):
            return [cls(kind, stated, batch)]
        return [cls(kind, precision, batch) for precision in (["fp32"] if kind == "classifier" else ["fp16", "fp32"])]

    @property
    def ranges(self) -> Ranges:
        if self.kind == "classifier":
            return {"measures": ((1, len(MEASURES)), (1, len(MEASURES)), (MOST_SHIPS, len(MEASURES)))}
        if self.kind == "embedder":
            return {}
        return {"image": ((1, 1, 1, 3), _USUAL_PICTURE, (1, *LARGEST_UPLOAD, 3))} | {
            name: ((1,), (usual,), (LONGEST_SIDE,))
            for names in RULERS
            for name, usual in zip(names, _USUAL_SEARCH, strict=True)
        }

    def graph(self, content: bytes) -> bytes:
        """From the stored file."""
        from riverlens.inference.graphs import feeding, half, plain

        if PRECISION_KEY not in (graph := plain.Graph.of(content)).metadata:
            graph = plain.plain(content)
            if self.precision == "fp16":
                half.to_half(graph)
        if self.kind == "detector":
            feeding.scale_inside(graph)
        if self.batch > 1:
            feeding.batch_crops(graph, self.batch)
        return graph.content()

    def trials(self, content: bytes, stored: Session) -> tuple[list[Inputs], list[list[Array]]]:
        """Inputs for this form, and what the CPU gives for them."""
        if self.kind == "detector":
            feeds = [with_rulers(_river(0, 301, 903), 0.4), with_rulers(_river(1, 400, 1920), 0.25)]
            # OpenCV's scaling rounds to whole grey levels, which would move the scores more than FP16 does.
            return feeds, Session(Form(self.kind, "fp32").graph(content)).run_each(feeds)
        if self.kind == "embedder":
            _, rows, columns, _ = stored.input_shapes["crop"]
            crops = np.stack([_river(seed, rows, columns) for seed in range(self.batch)])
            answers = stored.run_each([{"crop": crop[None]} for crop in crops])
            return [{"crop": crops}], [[np.concatenate(outputs) for outputs in zip(*answers, strict=True)]]
        type_map = np.random.default_rng(0).random(stored.input_shapes["type_map"], np.float32)
        feeds = [
            {"type_map": type_map, "pictured": np.full((1, 1), count == 1, np.float32), "measures": TRIAL_SHIPS[:count]}
            for count in (1, 3)
        ]
        return feeds, stored.run_each(feeds)


def _river(seed: int, rows: int, columns: int) -> Image:
    """A barge, in flat colours that the detector takes for one."""
    random, image = np.random.default_rng(seed), np.full((rows, columns, 3), (120, 110, 80), np.uint8)
    image[: rows // 3] = 225, 205, 185
    for corners, colour in (
        ([(0.3, 0.52), (0.72, 0.5), (0.69, 0.66), (0.31, 0.66)], random.integers(10, 70, 3).tolist()),
        ([(0.32, 0.36), (0.37, 0.36), (0.37, 0.52), (0.32, 0.52)], [235, 235, 235]),
        ([(0.4, 0.47), (0.66, 0.47), (0.66, 0.52), (0.4, 0.52)], random.integers(60, 200, 3).tolist()),
    ):
        cv2.fillConvexPoly(image, np.multiply(corners, (columns, rows)).astype(np.int32), colour, cv2.LINE_AA)
    return cv2.add(image, random.integers(0, 12, image.shape, np.uint8))
