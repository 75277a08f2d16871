import csv

import cv2
import numpy as np
import pyproj
import pytest

from riverlens.core.geometry import Optics, Pose
from riverlens.core.site import GlobalCamera
from riverlens.daemon.recording import fvessel_camera


def test_projection_agrees_with_opencv():
    optics = Optics(1920, 1080, 70, -6, roll_deg=3, principal_point=(0.52, 0.47))
    points = np.array([[-40, 150, -12], [90, 400, -12], [5, 60, 3.0]])  # right, ahead, up
    focal = 960 / np.tan(np.radians(35))
    # OpenCV's camera has x right, y down and z ahead. Looking down turns it about -x, and right side down about +z.
    camera_axes = cv2.Rodrigues(np.radians([-6.0, 0, 0]))[0] @ cv2.Rodrigues(np.radians([0, 0, 3.0]))[0]
    matrix = np.array([[focal, 0, 0.52 * 1920], [0, focal, 0.47 * 1080], [0, 0, 1]])
    expected = cv2.projectPoints(
        points[:, [0, 2, 1]] * (1, -1, 1), cv2.Rodrigues(camera_axes.T)[0], np.zeros(3), matrix, None
    )[0][:, 0]
    azimuth = np.degrees(np.arctan2(points[:, 0], points[:, 1]))
    elevation = np.degrees(np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1])))
    assert optics.pixel(azimuth, elevation) == pytest.approx(expected, abs=1e-6)
    assert np.array(optics.direction(expected)) == pytest.approx(np.array([azimuth, elevation]))


def test_a_mild_distortion_is_opencvs_k1_and_the_field_of_view_is_from_side_to_side():
    optics, points = Optics(1920, 1080, 70, 0, distortion=-0.05), np.array([[-90, 150, -40], [90, 400, -12.0]])
    matrix = np.array([[optics.focal_px[0], 0, 960], [0, optics.focal_px[0], 540], [0, 0, 1]])
    lens = np.array([-0.05, 2 * 0.05**2, 0, 0])  # the division model's series
    expected = cv2.projectPoints(points[:, [0, 2, 1]] * (1, -1, 1), np.zeros(3), np.zeros(3), matrix, lens)[0][:, 0]
    assert optics.project(points) == pytest.approx(expected, abs=0.1)
    assert optics.project(optics.rays(expected)) == pytest.approx(expected)
    assert optics.direction([(0, 540), (1920, 540)])[0] == pytest.approx([-35, 35])


@pytest.mark.parametrize(("latitude", "longitude"), [(49.09, 1.48), (-0.001, -0.001), (-16.8, 179.999)])
def test_the_plane_agrees_with_pyprojs_projection_anywhere(latitude, longitude):
    pose, ship = Pose(latitude, longitude, 10, 0), (latitude + 0.004, (longitude + 0.007 + 180) % 360 - 180)
    expected = pyproj.Proj(proj="aeqd", lat_0=latitude, lon_0=longitude, ellps="WGS84")(ship[1], ship[0])
    assert pose.to_plane(*ship) == pytest.approx(expected, abs=0.01)
    assert pose.to_globe(np.array(expected)) == pytest.approx(ship)


def test_a_real_ships_antenna_projects_onto_its_labelled_box(data):
    camera = GlobalCamera(url="none", **fvessel_camera(data / "fvessel-clip01"))
    optics = camera.optics(2560, 1440)
    with (data / "fvessel-clip01/labels.csv").open() as file:
        box = next(
            {key: int(value) for key, value in row.items()}
            for row in csv.DictReader(file)
            if (row["second"], row["mmsi"]) == ("5", "380000000")
        )
    x, y = optics.pixel(*camera.pose.direction(camera.pose.to_plane(30.60793833, 114.32353)))
    assert box["left"] < x < box["left"] + box["width"]
    assert box["top"] < y < box["top"] + box["height"]
    assert optics.horizon_rows() == pytest.approx((684, 684), abs=1)
