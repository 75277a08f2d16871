"""Close-ups whose blue shows the ship and whose other colours show the passage, and embedders that read one colour."""

import uuid
from contextlib import closing

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from riverlens.core.reports import Particulars
from riverlens.store.store import CloseUp, Store
from tests.scene import START, event

BLUE, GREEN, RED = range(3)


def close_up(ship, passage):
    """16×16, as PNG."""
    image = np.random.default_rng([ship, passage, 1]).integers(0, 256, (16, 16, 3), np.uint8)
    image[..., BLUE] = np.random.default_rng(ship).integers(112, 144, (16, 16))
    return cv2.imencode(".png", image)[1].tobytes()


def colour_embedder(path, colours, parts=None):
    """Its vector has 256 values for each of `colours`: those pixels."""
    columns = np.concatenate([np.arange(colour, 768, 3) for colour in colours])
    constants = {"grey": np.float32(127.5), "columns": columns, "type_map": np.zeros((1, 256, 7, 7), np.float32)}
    constants["occlusion"] = np.ones((1, 1, 2, 2), np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["crop"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("Sub", ["floats", "grey"], ["centred"]),
            helper.make_node("Flatten", ["centred"], ["flat"]),
            helper.make_node("Gather", ["flat", "columns"], ["picked"], axis=1),
            helper.make_node("LpNormalization", ["picked"], ["vector"]),
        ],
        "colours",
        [helper.make_tensor_value_info("crop", TensorProto.UINT8, (1, 16, 16, 3))],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("vector", "type_map", "occlusion")],
        [numpy_helper.from_array(np.asarray(values), name) for name, values in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, {"riverlens.kind": "embedder", **({"riverlens.parts": parts} if parts else {})})
    onnx.save(model, path)
    return path


def site_with(folder, mmsis, passages, name=None):
    """A site file whose store has these passages of each ship, with a close-up each."""
    with closing(Store(folder / "data", uuid.uuid4())) as store:
        store.database.execute("PRAGMA synchronous = OFF")
        for mmsi in mmsis:
            store.save_particulars(mmsi, Particulars(name=name))
            for number in passages:
                time, picture = START + 3600 * number, close_up(mmsi, number)
                shot = CloseUp(f"day/{mmsi}-{number}.png", time, "local", "model", np.ones(2), picture)
                identity = {"vessel": f"v{mmsi}", "mmsi": mmsi, "source": "ais"}
                store.record(event(f"p{mmsi}-{number}", identity=identity), [shot], [shot])
    (site := folder / "site.toml").write_text('[station]\nid = "a"\n[global_camera]\nurl = "river.mp4"\n')
    return site
