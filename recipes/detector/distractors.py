"""Draws things that are not ships: on-screen text, wakes, debris and poles."""

import random
from random import randint, uniform

import cv2
import numpy as np

from recipes.detector.canvas import Canvas, resize_image, sample_bernoulli, sample_log_uniform
from riverlens.core.boxes import Array, Image

SEASHIPS_CLOCK_REGION = np.s_[15:65, 30:720]
"""Of a 960 × 540 frame."""
CAMERA_NAMES = ("Camera 01", "IPCamera", "IP PTZ Dome", "Mon", "Thu", "NORTH QUAY", "P:123 T:04 Z:012", "")


def extract_clock(frame: Image) -> Image:
    """Return the black and white glyphs of a SeaShips frame's on-screen clock as a BGRA patch."""
    band = frame[SEASHIPS_CLOCK_REGION]
    is_glyph = (band.max(2) < 35) | (band.min(2) > 235)
    return np.dstack([band, is_glyph * np.uint8(255)])


def draw_clock(canvas: Canvas, clock: Image) -> None:
    scale = sample_log_uniform(0.3, 1.6)
    patch = resize_image(clock, clock.shape[1] * scale, len(clock) * scale)
    if sample_bernoulli(0.4):
        patch[..., :3] = 255 - patch[..., :3]
    canvas.blend_patch(patch, uniform(-0.25, 0.6) * canvas.width, uniform(0, canvas.height - 12))


def draw_text(canvas: Canvas) -> None:
    """Draw a timestamp or a camera name, plain, outlined or on a bar."""
    text = random.choice(CAMERA_NAMES)
    if not text or sample_bernoulli(0.6):
        date = f"{randint(2000, 2040)}-{randint(1, 12):02}-{randint(1, 28):02}"
        text = f"{date} {randint(0, 23):02}:{randint(0, 59):02}:{randint(0, 59):02} {text}"
    left, bottom = randint(0, canvas.width * 3 // 4), randint(12, canvas.height)
    font, scale, thickness = randint(0, 4), sample_log_uniform(0.3, 1.4), randint(1, 3)
    first_level, second_level = random.sample((0, 255), 2)
    if sample_bernoulli(0.15):
        (width, height), _ = cv2.getTextSize(text, font, scale, thickness)
        cv2.rectangle(canvas.image, (left - 3, bottom - height - 3), (left + width, bottom + 4), (first_level,) * 3, -1)
    elif sample_bernoulli(0.5):
        cv2.putText(canvas.image, text, (left + 1, bottom + 1), font, scale, (first_level,) * 3, thickness + 1)
    cv2.putText(canvas.image, text, (left, bottom), font, scale, (second_level,) * 3, thickness)


def _create_blob(width: float, height: float, color: Array, cell_size_px: tuple[float, float]) -> Image:
    """Return a BGRA patch of noise with cells of `cell_size_px`, fading toward an elliptical outline."""
    grid_shape = int(height / cell_size_px[1]) + 2, int(width / cell_size_px[0]) + 2
    noise = resize_image(np.random.random(grid_shape).astype(np.float32), width, height)
    envelope = np.outer(np.hanning(len(noise)), np.hanning(noise.shape[1])) ** 0.4
    alpha = (noise + envelope - 1.05) * uniform(400, 1200)
    return np.dstack([color * (0.7 + 0.5 * noise[..., None]), alpha]).clip(0, 255).astype(np.uint8)


def draw_wake(canvas: Canvas, center_x: float, center_y: float, width: float) -> None:
    """Draw white foam or dark ripples."""
    level = uniform(190, 255) if sample_bernoulli(0.65) else uniform(20, 90)
    height = max(width * sample_log_uniform(0.02, 0.12), 4)
    patch = _create_blob(width, height, np.full(3, level), (uniform(4, 25), uniform(1, 3)))
    canvas.blend_patch(patch, center_x - width / 2, center_y - height / 2, uniform(0.4, 1))


def draw_debris(canvas: Canvas, center_x: float, center_y: float) -> None:
    """Draw driftwood or a mat of weed."""
    width = sample_log_uniform(14, 140)
    height = max(width * sample_log_uniform(0.06, 0.3), 5)
    color = np.array([uniform(0.4, 0.8), uniform(0.8, 1.1), uniform(0.7, 1.2)]) * uniform(30, 130)
    patch = _create_blob(width, height, color, (uniform(3, 12), uniform(2, 5)))
    canvas.blend_patch(patch, center_x - width / 2, center_y - height / 2)


def draw_pole(canvas: Canvas) -> None:
    """Draw a foreground pole, which must not split the ship behind it."""
    x = randint(0, canvas.width)
    top = x + randint(-15, 15), randint(-canvas.height // 2, canvas.height // 2)
    color = (np.random.uniform(0.85, 1.15, 3) * uniform(20, 200)).tolist()
    cv2.line(canvas.image, (x, canvas.height), top, color, round(sample_log_uniform(1, 10)), cv2.LINE_AA)
