import shutil
import uuid
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from riverlens.core.boxes import crop
from riverlens.core.errors import RiverlensError
from riverlens.core.events import Identity, Motion, PassageEvent, ShipType
from riverlens.core.site import Models
from riverlens.export.classifier import load_neuro_fuzzy
from riverlens.export.embedder import export_embedder, load_fgsr
from riverlens.export.tuned_classifier import write_classifier
from riverlens.export.type_sources import classes_from, gather
from riverlens.inference.classifier import Classifier
from riverlens.inference.embedder import Embedder
from riverlens.inference.networks import Networks
from riverlens.inference.runtime import BUNDLED
from riverlens.sim.hulls import make_hull
from riverlens.sim.portrait import portrait
from riverlens.sim.render import Placed, Scenery
from riverlens.store.store import CloseUp, Store
from tests.fleet import fleet, table
from tests.in_process import get_error_message, run_command, run_json_command
from tests.servers import riverlens

SCENERY = Scenery(3, 0, 12, 500)
EPOCH_COUNT = 1
"""Training then takes its minimum number of steps."""


def picture(hull, course_deg=90):
    return crop(*portrait(Placed(hull, np.array([0, 200.0]), course_deg), SCENERY, 12, 480))


def train(*arguments):
    result = riverlens("train", "type", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stderr


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A station whose ships are all of one size. Here passenger ships declare cargo, and cargo ships tanker."""
    folder = tmp_path_factory.mktemp("site")
    with closing(Store(folder / "data", uuid.UUID(int=1))) as store:
        for seed in range(48):
            kind, code = (("passenger", 70), ("cargo", 84), ("tug", 52))[seed % 3]
            hull = make_hull(seed, kind)
            store.save_particulars(
                hull.mmsi, replace((hull if kind == "tug" else make_hull(0)).particulars, ship_type=code)
            )
            jpegs = [cv2.imencode(".jpg", picture(hull, course_deg))[1].tobytes() for course_deg in (80, 275)]
            shots = [CloseUp(f"{seed}-{n}.jpg", seed, "local", "m", np.ones(8), jpeg) for n, jpeg in enumerate(jpegs)]
            times = dict.fromkeys(("time", "started"), "2026-06-01T08:00:00.000Z")
            event = PassageEvent(
                **times | {"mode": "sim", "station": "a", "event": "passage.ended", "passage": f"{seed}"},
                **dict.fromkeys(("crossings", "flags", "images"), ()) | {"outcome": None, "measured_length_m": None},
                **{"ais": "linked", "type": ShipType(), "motion": Motion()},
                identity=Identity(vessel=f"{seed}", mmsi=hull.mmsi, source="ais"),
            )
            store.record(event, shots, shots)
    (path := folder / "site.toml").write_text('[station]\nid = "a"\n[global_camera]\nurl = "none"\n')
    return path


def test_a_table_teaches_its_own_classes_and_the_bundled_looks_stay(tmp_path):
    ships, out = table(fleet(), tmp_path / "ships.csv"), tmp_path / "a.onnx"
    assert "left out: passenger, tug, other" in train(ships, "--class", "Pusher = 52", "--out", out)
    rows = run_json_command("classify", "--vessels", table(fleet(9, seed=5), ships), "--model", out, "--explain")
    assert [(row["type"], row["declared"]) for row in rows[2::3]] == [("pusher", "pusher")] * 3
    assert {item["label"] for item in rows[0]["conditions"]} == {"cargo", "tanker", "pusher"}
    cv2.imwrite(str(photo := tmp_path / "ship.png"), picture(make_hull(3, "tanker")))
    assert run_json_command("classify", photo, "--length", 95, "--model", out)[0]["type"] == "tanker"
    assert run_json_command("classify", "--rules", "--model", out)[0].keys() == {"label", "condition", "weight"}
    assert "exists" in get_error_message("train", "type", ships, "--out", out)


def test_a_stations_own_pairs_overrule_the_bundled_looks_and_can_accuse(site, tmp_path):
    run_command("train", "type", site, "--epochs", EPOCH_COUNT, "--out", out := tmp_path / "a.onnx")
    classifier, liar = Classifier(out), replace(make_hull(0).particulars, ship_type=84)
    maps = [Embedder().embed(picture(make_hull(seed, "passenger"))).type_map for seed in range(100, 110)]
    answers = [next(classifier.classify([liar], type_map)) for type_map in maps]
    assert sum(answer.label == "cargo" for answer in answers) >= 8
    assert any(answer.mismatch for answer in answers)


def test_eval_prints_the_papers_tables(site):
    rows = {
        (row["table"], row["row"]): row["figures"]
        for row in run_json_command("eval", "type", site, "--seeds", 1, "--epochs", EPOCH_COUNT)
    }
    assert {"bilinear", "image alone", "tree", "SVM", "gradient boosting"} < {row for _, row in rows}
    assert rows["by image", "ours"]["all"]["value"] > 0.9
    assert rows["by vessel", "ours"]["all"]["value"] > 0.8 > rows["by vessel", "tree"]["all"]["value"]
    assert "picture and AIS" in run_command("eval", "type", site, "--model", "bundled")


def test_the_ablation_has_each_depth_and_each_r(tmp_path):
    rows = run_json_command(
        "eval", "type", table(fleet(30), tmp_path / "a.csv"), "--ablation", "--seeds", 1, "--recipe", "paper"
    )
    assert [row["row"] for row in rows] == ["r = 14", "r = 5.4", "r = 2.14", "conditions", "comparisons"]
    assert [*rows[0]["figures"]] == ["depth 4", "depth 6", "depth 8", "depth 10"]


def test_a_classifier_finds_its_embedder_when_that_is_not_the_bundled_one(tmp_path):
    network = load_fgsr(BUNDLED / "embedder.onnx")
    network.fusion.reduce[0][1].bias.data += 1
    export_embedder(network, other := tmp_path / "other.onnx")
    write_classifier(
        load_neuro_fuzzy(BUNDLED / "classifier.onnx"), embedder := Embedder(other), out := tmp_path / "a.onnx"
    )
    assert Networks.load(Models(embedder=other, classifier=out)).type_embedder is None
    with pytest.raises(RiverlensError, match=(name := f"embedder-{embedder.model.id}.onnx")):
        Networks.load(Models(classifier=out))
    shutil.move(other, tmp_path / name)
    assert Networks.load(Models(classifier=out)).type_embedder.model.id == embedder.model.id


def test_a_log_gives_each_ships_static_data(data):
    found = gather(sorted((data / "ais/seine-vernon").glob("*.log*")))
    assert 20 < len(found.inland) < len(found.ships) < 200


def test_classes_take_codes_from_the_usual_ones():
    classes = classes_from(["fishing=30", "tug=50-51", "cargo = 80-89"])
    assert (classes["fishing"], classes["tug"], "tanker" in classes) == ((30,), (31, 32, 50, 51, 52), False)
    assert 30 not in classes["other"]


def test_bad_input_is_named_and_nothing_is_written(tmp_path):
    ships, out = table(fleet(), tmp_path / "ships.csv"), ("--out", tmp_path / "a.onnx")
    (tmp_path / "photos/yachts").mkdir(parents=True)
    assert "fishing=30" in get_error_message("train", "type", ships, "--class", "=cmd|1", *out)
    assert "named after no class" in get_error_message("train", "type", ships, "--photos", tmp_path / "photos", *out)
    assert "3 cargo, 3 tanker" in get_error_message("train", "type", table(fleet(9), ships), *out)
    assert {path.name for path in tmp_path.iterdir()} == {"ships.csv", "photos"}
