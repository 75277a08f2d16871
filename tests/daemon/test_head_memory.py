import json

import pytest

from riverlens.daemon.head_memory import framing_for, recall_mapping
from riverlens.ptz.head import Position
from tests.ptz.rig import site_with

STORED = json.loads("""{
"ptz mapping": {
  "wide": {"width": 1280, "height": 720, "hfov_deg": 60.0, "pitch_deg": -7.2, "roll_deg": 0.2, "vfov_deg": null,
           "principal_point": [0.502, 0.5], "distortion": 0.0},
  "lens": {"width": 1920, "height": 1080, "hfov_deg": 61.8, "pitch_deg": 0.0, "roll_deg": 0.0, "vfov_deg": null,
           "principal_point": [0.506, 0.492], "distortion": -0.05},
  "pan_ahead": 0.73, "pan_span_deg": 360.0, "tilt_level": -0.384, "tilt_span_deg": -130.0,
  "zooms": [[0.0, 1.0], [0.1, 4.9], [1.0, 40.0]], "backlash_deg": [0.09, 0.1], "tilt_range": [-1.0, 1.0],
  "timing": {"delay_s": 0.57, "turn_deg_s": 71.0, "zoom_s": 5.6, "settle_s": 0.8},
  "error_deg": 0.013, "measured": "2026-06-01T08:01:19.120Z", "given": {"pan_ahead": 0.7}},
"ptz corrections": {"means": [[0.01], [0.0]], "covariance": [[1e-6]], "of": "2026-06-01T08:01:19.120Z"}
}""")


def recalled(keys):
    site = site_with("http://127.0.0.1", keys, pitch_deg=-7, hfov_deg=60)
    return framing_for(site, STORED.get, recall_mapping(site, STORED.get, (2560, 1440)))


@pytest.mark.parametrize("keys", [{"pan_ahead": 0.7}, {}])
def test_a_mapping_stored_in_format_1_opens_for_any_picture_size(keys):
    framing = recalled(keys)
    assert framing.mapping.aim_of(Position(0.83, -0.284, 0.1)) == pytest.approx((18, -6.5, 13.93), abs=0.01)
    assert (framing.size, framing.mapping.timing.zoom_s, framing.corrections.means[0, 0]) == ((2560, 1440), 5.6, 0.01)


def test_editing_the_site_files_mapping_sets_the_measured_one_and_its_corrections_aside():
    framing = recalled({"pan_ahead": 0.1})
    assert (framing.mapping.pan_ahead, framing.mapping.measured, framing.corrections.means[0, 0]) == (0.1, None, 0)
