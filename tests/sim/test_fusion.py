import shutil

import numpy as np
import pytest

from riverlens.core.boxes import Box
from riverlens.sim.fusion import fusion
from riverlens.sim.labels import Label
from riverlens.sim.logged import BANKS, ZONE, overlaid, read_transits
from riverlens.sim.radio import hear
from tests.scene import START, event
from tests.servers import refusal, rows_of

CLIP_START = "--start", "2022-06-04T12:05:12+08:00"
HERE, THERE = Box(0, 0, 100, 10), Box(500, 0, 600, 10)


def test_rows_are_scored_by_fvessels_rule():
    truth = [Label(second, 1, HERE, "a") for second in range(10)] + [
        Label(second, None, THERE, "b") for second in range(10)
    ]
    rows = [Label(second, 1, Box(0, 0, 31, 10), "p") for second in range(6)]  # IoU 0.31
    rows += [
        Label(6, 1, Box(0, 0, 29, 10), "p"),
        Label(7, 1, THERE, "q"),
        Label(8, None, HERE, "p"),
        Label(0, 1, HERE, "r"),
    ]
    score = fusion(truth, rows)
    assert (score.true_rows, score.missed_rows, score.false_rows, score.wrong_mmsi_rows) == (10, 4, 3, 1)
    assert score.figures == {"mofa": 30.0, "idp": 66.67, "idr": 60.0, "idf1": 63.16}


def test_a_silent_ship_under_a_name_and_a_second_passage_are_counted():
    truth = [Label(0, 1, HERE, "a"), Label(0, None, THERE, "b"), Label(0, None, Box(900, 0, 950, 9), "c")]
    rows = [Label(0, None, HERE, "p"), Label(0, None, HERE, "q"), Label(0, 1, THERE, "r")]
    score = fusion(truth, rows, [event("p"), event("q"), event("r", identity={"mmsi": 1})])
    assert (score.passages, score.missed_ships, score.extra_passages, score.wrongly_named) == (3, 1, 1, 1)


def test_a_saved_river_is_scored_through_pixels_and_on_its_true_boxes(recording):
    for options in (), ("--true-boxes",):
        (score,) = rows_of("eval", "fusion", recording, *options)
        assert (score["passages"], score["wrong_mmsi_rows"]) == (1, 0)
        assert 40 < score["true_rows"] < 70
        assert score["idf1"] > 90


def test_fvessels_own_label_file_reads_as_the_table_does(data, tmp_path):
    clip = shutil.copytree(data / "fvessel-clip01", tmp_path / "clip", copy_function=shutil.copyfile)
    clip.chmod(0o700)
    (score,) = rows_of("eval", "fusion", clip, "--true-boxes", *CLIP_START)
    assert (score["true_rows"], score["wrong_mmsi_rows"], score["passages"]) == (218, 0, 2)
    rows = [line.split(",") for line in (clip / "labels.csv").read_text().splitlines()[1:]]
    (clip / "labels.csv").unlink()
    assert "no true boxes" in refusal("eval", "fusion", clip, *CLIP_START)
    (clip / "gt").mkdir()
    (clip / "gt/clip_gt_fusion.txt").write_text("".join(",".join([*row[:2], *row[3:], "1,1,1,1\n"]) for row in rows))
    assert rows_of("eval", "fusion", clip, "--true-boxes", *CLIP_START) == [score]


@pytest.mark.parametrize("bank", BANKS)
def test_real_transits_are_laid_over_each_other_under_new_names_and_do_not_collide(data, bank):
    transits = read_transits([data / "ais/seine-vernon/ais_vernon_20160331.log.gz"], ZONE, BANKS[bank])
    river = overlaid(transits, BANKS[bank], 1, START, 50, 20.0)
    assert 25 < len(transits) < 40
    assert 4 < sum(voyage.role == "stranger" for voyage in river.voyages) < 18
    heard = {item.report.mmsi for item in hear(river) if item.report}
    assert heard == {voyage.hull.mmsi for voyage in river.voyages if voyage.role == "ais"}
    crowds = [
        np.array([ship.centre for ship in river.ships_at(START + second)]) for second in range(int(river.duration_s))
    ]
    apart_m = [
        np.linalg.norm(crowd[:, None] - crowd, axis=-1)[np.triu_indices(len(crowd), 1)]
        for crowd in crowds
        if len(crowd) > 1
    ]
    assert 10 < np.concatenate(apart_m).min() < 40


def test_sim_refuses_a_log_from_elsewhere_and_a_zip_without_cutouts(tmp_path, recording):
    (tmp_path / "log.nmea").write_text("1459412561,!AIVDM,1,1,,B,15M67FC000G?ufbE`FepT@3n00Sa,0*5C\n")
    assert "passes the camera" in refusal("sim", "--save", "--dir", tmp_path / "a", "--ais", tmp_path / "log.nmea")
    assert "no cut-outs" in refusal("sim", "--save", "--dir", tmp_path / "a", "--cutouts", tmp_path / "log.nmea")
    assert not (tmp_path / "a").exists()
