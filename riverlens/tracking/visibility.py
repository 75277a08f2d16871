"""Classifies the global camera's image as clear, dark or foggy."""

from typing import Literal

import cv2
import numpy as np

from riverlens.core.boxes import Image

type Visibility = Literal["clear", "darkness", "low_visibility"]

IMPAIRMENTS: tuple[Literal["darkness", "low_visibility"], ...] = ("darkness", "low_visibility")
_SAMPLE_SIZE = (320, 180)
_SUBSAMPLED_SIZE = (640, 360)
"""Twice the sample's size: OpenCV has a fast path for averaging 2×2 pixels."""
_CAPTION_ROWS = 22
"""Of the sample, at its top and bottom. Burnt-in text keeps its contrast in fog."""
DARK_LEVEL = 14.0
"""Mean brightness of the water, of 255, below which nothing is detected."""
_NIGHT_LEVEL = 100.0
"""Mean brightness below which a loss of contrast is attributed to darkness. Automatic exposure keeps fog brighter."""
_MONOCHROME_CHROMA = 3.0
"""95th percentile of a pixel's channel range, of 255. An overcast sea measures 5, and a camera in night mode 0."""
_MIN_CONTRAST = 5.5
"""Levels of 255. The detector misses about a third of the ships at this contrast; a clear open sea measures over 6."""
_MAX_FOG_SATURATION = 0.13
"""Median chroma over brightness. Fog is nearly grey, so a more saturated, featureless image is calm open water."""
_MAX_DUSK_LEVEL = 50.0
"""Below this mean brightness, saturation is mostly sensor noise and is ignored."""
_FOG_CONTRAST_FRACTION = 0.25
"""Of the far water's contrast in clear weather. A near bank keeps its contrast in fog that hides the fairway."""
_MAX_FOG_CONTRAST = 10.0
"""Levels of 255. Above this contrast the detector finds ships as in clear weather."""
_BASELINE_SAMPLE_COUNT = 2000
"""Clear frames that the baseline averages, so that one passing ship does not raise it."""
_HYSTERESIS = 1.25
"""Factor on each threshold while visibility is impaired."""
_DEBOUNCE_S = 30.0
"""Longer than a hull takes to pass close to the lens, or a camera to adjust its exposure."""
_MAX_STEP_S = 5.0
"""A gap in the video counts for at most this long."""


class VisibilityClassifier:
    def __init__(self) -> None:
        self.visibility: Visibility = "clear"
        """Of the latest frame."""
        self._baseline_contrast = 0.0
        self._clear_count = 0

    def update(self, image: Image, water_rows: slice) -> None:
        """Set `visibility` from a BGR `image` whose `water_rows` are searched for ships."""
        subsampled = cv2.resize(image, _SUBSAMPLED_SIZE, interpolation=cv2.INTER_NEAREST)
        sample = cv2.resize(subsampled, _SAMPLE_SIZE, interpolation=cv2.INTER_AREA)
        luma = cv2.cvtColor(sample, cv2.COLOR_BGR2GRAY).astype(np.float32)
        edges = cv2.absdiff(cv2.blur(luma, (3, 3)), cv2.blur(luma, (15, 15)))
        scale = len(sample) / len(image)
        top = int(water_rows.start * scale)
        bottom = max(int(water_rows.stop * scale), top + 1)
        brightness = float(luma[top:bottom].mean())
        scene_rows = slice(_CAPTION_ROWS, -_CAPTION_ROWS)
        far_top = min(max(top, _CAPTION_ROWS), len(sample) // 2)
        far_bottom = max((far_top + bottom) // 2, far_top + _CAPTION_ROWS)
        contrast = float(np.percentile(edges[scene_rows, ::2], 98))
        far_contrast = float(np.percentile(edges[far_top:far_bottom, ::2], 98))
        median_chroma, high_chroma = np.percentile(np.ptp(sample[scene_rows][::3, ::3], axis=2), (50, 95))

        factor = 1.0 if self.visibility == "clear" else _HYSTERESIS
        is_grey = median_chroma < factor * _MAX_FOG_SATURATION * brightness or brightness < factor * _MAX_DUSK_LEVEL
        is_featureless = is_grey and contrast < factor * _MIN_CONTRAST
        has_faded = far_contrast < factor * min(_FOG_CONTRAST_FRACTION * self._baseline_contrast, _MAX_FOG_CONTRAST)
        if is_featureless or has_faded:
            night_level = _NIGHT_LEVEL * (_HYSTERESIS if self.visibility == "darkness" else 1.0)
            self.visibility = "darkness" if brightness < night_level else "low_visibility"
        elif brightness < factor * DARK_LEVEL or high_chroma < factor * _MONOCHROME_CHROMA:
            self.visibility = "darkness"
        else:
            self.visibility = "clear"
            self._clear_count = min(self._clear_count + 1, _BASELINE_SAMPLE_COUNT)
            self._baseline_contrast += (far_contrast - self._baseline_contrast) / self._clear_count


class ChangeDebouncer:
    """Confirms a change of state that has held for `_DEBOUNCE_S` longer than it has not."""

    def __init__(self) -> None:
        self.changed_at: float | None = None
        """The start of a change that is not confirmed yet."""
        self._evidence_s = 0.0
        self._time = 0.0

    def confirm_change(self, time: float, has_changed: bool) -> float | None:
        """Return the change's start time, once, when it is confirmed."""
        step_s = min(abs(time - self._time), _MAX_STEP_S)
        self._time = time
        if self.changed_at is None:
            self.changed_at = time if has_changed else None
            self._evidence_s = 0.0
            return None
        self._evidence_s += step_s if has_changed else -step_s
        if 0 < self._evidence_s < _DEBOUNCE_S:
            return None
        confirmed_at = self.changed_at if self._evidence_s > 0 else None
        self.changed_at = None
        return confirmed_at
