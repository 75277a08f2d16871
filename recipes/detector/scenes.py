"""Composes training scenes from shore frames, tiled photos, simulated frames and pasted cut-outs."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from random import randint, uniform

import cv2
import numpy as np

from recipes.detector import distractors
from recipes.detector.canvas import Canvas, resize_image, sample_bernoulli, sample_log_uniform
from recipes.detector.datasets import Sample
from riverlens.core.boxes import Box, Image

PHOTO_WEIGHTS = {
    "types-godl": 22,
    "types-web": 26,
    "types-roboflow": 10,
    "boxed-ships": 12,
    "reid-river-ptz": 10,
    "scenery-pexels": 16,
    "scenery-webcams": 4,
}
"""Relative frequency of each source among photo tiles. types-web is the main source of small craft."""
SCENE_WEIGHTS = {"seaships": 27, "livecams": 13, "simulated": 9, "riverbank": 22, "photos": 29}
FRAME_WIDTH_RANGE_PX = 380, 1700
"""Covers the detector's 480-pixel coarse pass and its 1,280-pixel strip pass."""
MIN_TILE_SIDE_PX = 64
MIN_VISIBLE_FRACTION = 0.04
MIN_VISIBLE_HEIGHT_FRACTION = 0.55
"""A crop that ends above this fraction of a ship's height shows only masts, and is sampled again."""
MAX_HIDDEN_FRACTION = 0.55
MAX_OVERLAP_IOU = 0.45
"""Below the detector's NMS threshold, so that both boxes of an overlapping pair can be reported."""
MIN_BOX_WIDTH_PX = 5
MIN_BOX_HEIGHT_PX = 3
MAX_BOX_COUNT = 32


class SceneComposer:
    def __init__(self, samples: Mapping[str, Sequence[Sample]], cutouts: Sequence[Sequence[Image]]) -> None:
        """`samples` is keyed by source. `cutouts` holds groups of BGRA ships; each group is pasted equally often."""
        self._samples = {source: list(_erase_uncertain_boxes(items)) for source, items in samples.items()}
        self._cutouts = cutouts
        frames = [*self._samples["seaships"], *self._samples["livecams"]]
        scenery = [*self._samples["scenery-pexels"], *self._samples["scenery-webcams"]]
        self._banks = [sample.image for sample in [*scenery, *frames] if not sample.boxes]
        self._waters = [
            strip
            for source in ("types-godl", "types-web", "reid-river-ptz", "seaships")
            for sample in self._samples[source]
            if sample.boxes and len(strip := sample.image[int(max(box.bottom for box in sample.boxes)) + 6 : -8]) > 24
        ]
        self._clocks = [distractors.extract_clock(s.image) for s in self._samples["seaships"] if len(s.image) == 540]

    def compose_scene(self, width: int, height: int) -> Canvas:
        canvas = Canvas.create_blank(width, height)
        (kind,) = random.choices(list(SCENE_WEIGHTS), list(SCENE_WEIGHTS.values()))
        if kind == "riverbank":
            self._draw_riverbank(canvas)
        elif kind == "photos":
            self._tile_photos(canvas)
        else:
            self._tile_frames(canvas, kind)
        if sample_bernoulli(0.5):
            canvas.flip_horizontally()
        if sample_bernoulli(0.12):
            distractors.draw_pole(canvas)
        if sample_bernoulli(0.15):
            distractors.draw_clock(canvas, random.choice(self._clocks))
        if sample_bernoulli(0.2):
            distractors.draw_text(canvas)
        _degrade_image(canvas)
        boxes = [box.clipped(width, height) for box in canvas.boxes]
        canvas.boxes = [box for box in boxes if box.width >= MIN_BOX_WIDTH_PX and box.height >= MIN_BOX_HEIGHT_PX]
        return canvas if len(canvas.boxes) <= MAX_BOX_COUNT else self.compose_scene(width, height)

    def _tile_frames(self, canvas: Canvas, source: str) -> None:
        """Fill `canvas` with crops of fixed-camera frames. The remainder keeps the detector's padding."""
        top = 0
        while canvas.height - top >= MIN_TILE_SIDE_PX and (top == 0 or sample_bernoulli(0.7)):
            tile = self._crop_frame(source, canvas.width, canvas.height - top)
            canvas.insert_tile(tile, 0, top)
            if canvas.width - tile.width >= MIN_TILE_SIDE_PX and sample_bernoulli(0.7):
                canvas.insert_tile(self._crop_frame(source, canvas.width - tile.width, tile.height), tile.width, top)
            top += tile.height

    def _crop_frame(self, source: str, max_width: int, max_height: int) -> Canvas:
        while True:
            sample = random.choice(self._samples[source])
            width = sample_log_uniform(*FRAME_WIDTH_RANGE_PX)
            height = width * len(sample.image) / sample.image.shape[1] * sample_log_uniform(0.8, 1.25)
            size = min(max_width, int(width)), min(max_height, int(height))
            center_y = uniform(0, height)
            if sample.boxes and sample_bernoulli(0.8):
                center_y = random.choice(sample.boxes).centre[1] * height / len(sample.image)
            top = min(max(center_y - uniform(0.15, 0.85) * size[1], 0), height - size[1])
            if tile := _crop_sample(sample, (width, height), (uniform(0, width - size[0]), top), size):
                break
        if tile.boxes:
            anchor = random.choice(tile.boxes)
            self._draw_water_distractors(tile, anchor.bottom)
            for _ in range(random.choice((0, 0, 0, 1, 1, 2)) if source != "simulated" else sample_bernoulli(0.25)):
                self._paste_near(tile, anchor)
        return tile

    def _tile_photos(self, canvas: Canvas) -> None:
        row_count = random.choice((1, 1, 1, 2, 2, 3))
        column_count = row_count * canvas.width / canvas.height / 1.5
        for top, bottom in _split_length(canvas.height, row_count):
            for left, right in _split_length(canvas.width, max(round(column_count * uniform(0.7, 1.2)), 1)):
                canvas.insert_tile(self._crop_photo(right - left, bottom - top), left, top)
        for _ in range(random.choice((0, 0, 0, 1, 2))):
            if canvas.boxes and sample_bernoulli(0.5):
                self._paste_near(canvas, random.choice(canvas.boxes))
            else:
                self._paste_randomly(canvas, uniform(0.2, 1) * canvas.height)
        self._paste_decoy(canvas)

    def _crop_photo(self, width: int, height: int) -> Canvas:
        while True:
            (source,) = random.choices(list(PHOTO_WEIGHTS), list(PHOTO_WEIGHTS.values()))
            sample = random.choice(self._samples[source])
            aspect_ratio = sample.image.shape[1] / len(sample.image) * sample_log_uniform(0.8, 1.35)
            zoom = sample_log_uniform(1, 1.2 if sample_bernoulli(0.75) else 2.2)
            scaled_height = max(width / aspect_ratio, height) * zoom
            scaled_width = scaled_height * aspect_ratio
            origin = uniform(0, scaled_width - width), uniform(0, scaled_height - height)
            if tile := _crop_sample(sample, (scaled_width, scaled_height), origin, (width, height)):
                return tile

    def _draw_riverbank(self, canvas: Canvas) -> None:
        """Draw cluttered scenery above real water, and paste ships far to near."""
        shore_y = randint(canvas.height // 6, 3 * canvas.height // 4)
        for left, right in _split_length(canvas.width, randint(1, 4)):
            canvas.image[:shore_y, left:right] = resize_image(self._crop_bank(), right - left, shore_y)
        water = random.choice(self._waters)
        if water.shape[1] < canvas.width:
            water = np.hstack([water, water[:, ::-1]] * randint(1, 2))
        canvas.image[shore_y:] = resize_image(water, canvas.width, canvas.height - shore_y)
        self._draw_water_distractors(canvas, shore_y)
        self._paste_decoy(canvas)
        offsets = [sample_log_uniform(2, canvas.height - shore_y) for _ in range(random.choice((0, 1, 1, 2, 3, 4, 6)))]
        for offset in sorted(offsets):
            self._paste_randomly(canvas, shore_y + offset)
        if canvas.boxes and sample_bernoulli(0.4):
            self._paste_near(canvas, random.choice(canvas.boxes))

    def _crop_bank(self) -> Image:
        image = random.choice(self._banks)
        top = randint(0, len(image) // 2)
        return image[top : top + randint(len(image) // 4, len(image) // 2)]

    def _draw_water_distractors(self, canvas: Canvas, min_y: float) -> None:
        for _ in range(random.choice((0, 0, 0, 1, 2))):
            x, y = uniform(0, canvas.width), uniform(min_y + 4, canvas.height)
            if any(Box(x - 70, y - 10, x + 70, y + 10).shared_area(box) for box in canvas.boxes):
                continue
            if sample_bernoulli(0.5):
                distractors.draw_debris(canvas, x, y)
            else:
                distractors.draw_wake(canvas, x, y, sample_log_uniform(40, 400))

    def _sample_cutout(self) -> Image:
        return random.choice(random.choice(self._cutouts))

    def _paste_decoy(self, canvas: Canvas) -> None:
        """Sometimes paste an inverted ship outline filled with scenery, so that a pasted edge does not imply a ship."""
        if sample_bernoulli(0.3):
            outline = self._sample_cutout()[::-1, :, 3]
            patch = np.dstack([resize_image(self._crop_bank(), *outline.shape[::-1]), outline])
            foot = uniform(0, canvas.width), uniform(0.2, 1) * canvas.height
            _paste_cutout(canvas, patch, sample_log_uniform(30, 400), foot, is_ship=False)

    def _paste_randomly(self, canvas: Canvas, waterline_y: float) -> None:
        cutout = self._sample_cutout()
        width = sample_log_uniform(14, min(canvas.width, 3 * cutout.shape[1]))
        _paste_cutout(canvas, cutout, width, (uniform(0, canvas.width), waterline_y))

    def _paste_near(self, canvas: Canvas, anchor: Box) -> None:
        """Paste a ship on the water in front of `anchor`, usually overlapping it."""
        width = max(anchor.width * sample_log_uniform(0.12, 1.3), uniform(16, 60))
        center_x = uniform(anchor.left - width / 2, anchor.right + width / 2)
        if sample_bernoulli(0.3):
            center_x = uniform(0, canvas.width)
        waterline_y = anchor.bottom + anchor.height * sample_log_uniform(0.04, 0.9)
        if waterline_y < canvas.height:
            _paste_cutout(canvas, self._sample_cutout(), width, (center_x, waterline_y))


def _erase_uncertain_boxes(samples: Sequence[Sample]) -> Iterator[Sample]:
    """Paint over small uncertain boxes, and drop the samples that have large or many ones."""
    for sample in samples:
        image_area = sample.image[..., 0].size
        if len(sample.uncertain_boxes) <= 3 and all(box.area < 0.1 * image_area for box in sample.uncertain_boxes):
            for box in sample.uncertain_boxes:
                region = sample.image[int(box.top) : int(box.bottom) + 1, int(box.left) : int(box.right) + 1]
                region[:] = region[:, :1] // 2 + region[:, -1:] // 2
            yield sample


def _split_length(length: int, count: int) -> Iterator[tuple[int, int]]:
    return pairwise([0, *(int((index + uniform(-0.3, 0.3)) * length / count) for index in range(1, count)), length])


def _crop_sample(
    sample: Sample, scaled_size: tuple[float, float], origin: tuple[float, float], size: tuple[int, int]
) -> Canvas | None:
    """Return the window at `origin` of `sample` scaled to `scaled_size`, or None if it shows only a ship's top."""
    scale_x, scale_y = scaled_size[0] / sample.image.shape[1], scaled_size[1] / len(sample.image)
    left, top = int(origin[0] / scale_x), int(origin[1] / scale_y)
    window = sample.image[top : top + round(size[1] / scale_y), left : left + round(size[0] / scale_x)]
    scale_x, scale_y = size[0] / window.shape[1], size[1] / len(window)
    boxes = []
    for source_box in sample.boxes:
        box = source_box.shifted(-left, -top)
        box = Box(box.left * scale_x, box.top * scale_y, box.right * scale_x, box.bottom * scale_y)
        if box.share_inside(Box(0, 0, *size)) > MIN_VISIBLE_FRACTION:
            if box.top + MIN_VISIBLE_HEIGHT_FRACTION * box.height > size[1] or box.bottom < 0.25 * box.height:
                return None
            boxes.append(box.clipped(*size))
    return Canvas(resize_image(window, *size), boxes)


def _paste_cutout(canvas: Canvas, cutout: Image, width: float, foot: tuple[float, float], is_ship: bool = True) -> None:
    """Paste `cutout` with the middle of its waterline at `foot`, unless it would hide too much of another ship."""
    aspect_ratio = cutout.shape[1] / len(cutout)
    # River ships are lower than the sea-going ones of photo collections.
    height = max(width / aspect_ratio * sample_log_uniform(0.5 if 1.5 < aspect_ratio < 5 else 0.8, 1.2), 4)
    shrink_factor = min(1.3 * foot[1] / height, 1)
    width, height = max(round(width * shrink_factor), 2), max(round(height * shrink_factor), 2)
    left, top = round(foot[0] - width / 2), round(foot[1]) - height
    box = Box(left, top, left + width, top + height).clipped(canvas.width, canvas.height)
    for other in canvas.boxes:
        is_behind = box.bottom < other.bottom and box.share_inside(other) > 0.2
        if is_behind or other.share_inside(box) > MAX_HIDDEN_FRACTION or box.iou(other) > MAX_OVERLAP_IOU:
            return
    if box.width < 2 or box.height < 2:
        return
    patch = resize_image(cutout, width, height)
    if sample_bernoulli(0.5):
        patch = cv2.flip(patch, 1)
    ambient = cv2.mean(canvas.image[int(box.top) : int(box.bottom), int(box.left) : int(box.right)])[:3]
    haze = uniform(0, 0.55) * random.random()
    color_transform = np.eye(4, 5)
    color_transform[:3] *= uniform(0.55, 1.15) * (1 - haze)
    color_transform[:3, 4] = haze * np.array(ambient)
    patch = cv2.transform(patch, color_transform)
    if sample_bernoulli(0.4):
        reflection = cv2.blur(resize_image(patch[::-1], width, height * uniform(0.3, 1)), (5, 3))
        canvas.blend_patch(reflection, left, top + height - 1, uniform(0.15, 0.75))
    if sample_bernoulli(0.2):
        distractors.draw_wake(canvas, foot[0] + uniform(-0.8, 0.8) * width, foot[1], max(width * uniform(1, 2), 8))
    canvas.blend_patch(patch, left, top)
    if is_ship:
        canvas.boxes.append(box)


def _degrade_image(canvas: Canvas) -> None:
    if sample_bernoulli(0.25):
        canvas.image = cv2.GaussianBlur(canvas.image, (5, 5), uniform(0.4, 1.2))
    if sample_bernoulli(0.3):
        _, jpeg = cv2.imencode(".jpg", canvas.image, [cv2.IMWRITE_JPEG_QUALITY, randint(20, 85)])
        canvas.image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
