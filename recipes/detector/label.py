"""Adds DETR's boat boxes to a JSON file, for every photo without annotations that the file does not list yet.

python -m recipes.detector.label LABELS.json [DETR_MODEL]
"""

import json
import sys
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import torch
from torchvision.ops import box_convert, nms
from transformers import DetrForObjectDetection

from recipes.detector.datasets import MODEL_LABELLED_DATASETS, read_images
from recipes.detector.pretrained import normalize_images, stack_images
from riverlens.core.boxes import Box, Detection, Image
from riverlens.models.devices import choose_device

COCO_BOAT_CLASS = 9
CONFIDENT_SCORE = 0.8
UNCERTAIN_SCORE = 0.4
DUPLICATE_IOU = 0.5
INPUT_SIZE_PX = 576, 448
"""Sufficient for these photos, which are thumbnails with large ships."""
BATCH_SIZE = 32


@torch.no_grad()
def label_images(detr: Any, images: list[Image]) -> Iterator[dict[str, list[Box]]]:
    """Yield each image's confident boxes, and the uncertain ones that lie mostly outside them, in pixels."""
    output = detr(normalize_images(stack_images(images, INPUT_SIZE_PX, detr.device)))
    for image, logits, boxes in zip(images, output.logits.cpu(), output.pred_boxes.cpu(), strict=True):
        scores = logits.softmax(-1)[:, COCO_BOAT_CLASS]
        corners = box_convert(boxes, "cxcywh", "xyxy").clamp(0, 1) * torch.tensor(image.shape[1::-1] * 2)
        indices = [index for index in nms(corners, scores, DUPLICATE_IOU).tolist() if scores[index] > UNCERTAIN_SCORE]
        detections = [Detection(Box(*corners[index].round().tolist()), float(scores[index])) for index in indices]
        confident = [detection.box for detection in detections if detection.score > CONFIDENT_SCORE]
        yield {
            "boxes": confident,
            "doubtful": [
                detection.box
                for detection in detections
                if all(detection.box.share_inside(box) < DUPLICATE_IOU for box in confident)
            ],
        }


def main(labels_path: Path, model_name: str = "facebook/detr-resnet-50") -> None:
    labels = json.loads(labels_path.read_text()) if labels_path.exists() else {}
    detr = DetrForObjectDetection.from_pretrained(model_name, dtype=torch.float32).to(choose_device("auto")).eval()
    for dataset in MODEL_LABELLED_DATASETS:
        images = {f"{dataset}/{name}": image for name, image in read_images(dataset).items()}
        for keys in batched([key for key in images if key not in labels], BATCH_SIZE):
            labels.update(zip(keys, label_images(detr, [images[key] for key in keys]), strict=True))
        print(f"{dataset}: {sum(len(labels[key]['boxes']) for key in images)} boxes in {len(images)} images")
    labels_path.write_text(json.dumps(labels))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
