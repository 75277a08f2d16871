"""The rewritten graphs, run by ONNX Runtime."""

from itertools import islice

import cv2
import numpy as np
import pytest
from onnx import TensorProto, helper

from riverlens.export.half_arithmetic import rounding_session
from riverlens.inference.agreement import compare
from riverlens.inference.detector import Detector
from riverlens.inference.embedder import Embedder
from riverlens.inference.gpu_forms import Form
from riverlens.inference.graphs import half
from riverlens.inference.graphs.feeding import scale_inside
from riverlens.inference.graphs.plain import Graph, plain
from riverlens.inference.runtime import BUNDLED
from riverlens.inference.scaling import scaled_and_padded, with_rulers
from riverlens.inference.sessions import Session, cpu_has_int8
from riverlens.sim.samples import crops, strips

DETECTOR, EMBEDDER = ((BUNDLED / f"{kind}.onnx").read_bytes() for kind in ("detector", "embedder"))


def small_model(nodes, first, last):
    graph = helper.make_graph(nodes, "small", *([helper.make_tensor_value_info(*end)] for end in (first, last)))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9).SerializeToString()


def test_the_stand_in_for_half_arithmetic_really_rounds_and_overflows():
    nodes = [
        helper.make_node("Cast", ["x"], ["half"], to=TensorProto.FLOAT16),
        helper.make_node("Mul", ["half", "half"], ["square"]),
        helper.make_node("Sqrt", ["square"], ["root"]),
        helper.make_node("Cast", ["root"], ["y"], to=TensorProto.FLOAT),
    ]
    session = rounding_session(small_model(nodes, ("x", TensorProto.FLOAT, [2]), ("y", TensorProto.FLOAT, [2])))
    assert session.run_each([{"x": np.float32([300, 1.0001])}])[0][0].tolist() == [np.inf, 1]


def test_half_precision_keeps_boxes_to_a_fraction_of_a_pixel_at_the_far_side_of_a_wide_picture():
    feeds = [{"image": np.hstack(list(islice(strips(), 2)))[None]}]
    half.to_half(graph := plain(DETECTOR))
    types = graph.types()
    assert {types[node.output[0]] for node in graph.nodes if node.op_type == "Conv"} == {TensorProto.FLOAT16}
    ((rounded,),), ((exact,),) = rounding_session(graph.content()).run_each(feeds), Session(DETECTOR).run_each(feeds)
    ships = (exact[:, 4] > 0.3) & (exact[:, 0] > 2048)
    assert ships.any()
    assert 0 < abs(rounded - exact)[ships].max() < 0.3


def test_half_precision_keeps_vectors_of_ordinary_harsh_and_blank_crops(data):
    photos = [cv2.imread(str(path)) for path in sorted((data / "fvessel-clip01/clean_frames").iterdir())[:2]]
    harsh, speck = np.zeros((2, 96, 288, 3), np.uint8)
    harsh[:, :20], speck[40, 100] = 255, 255
    pictures = [*photos, *islice(crops(), 2), harsh, speck, np.full_like(speck, 255)]
    feeds = [{"crop": crop[None]} for crop in map(Embedder(backend="onnxruntime").fitted, pictures)]
    rounded = rounding_session(Form("embedder", "fp16").graph(EMBEDDER)).run_each(feeds)
    assert compare("embedder", rounded, Session(EMBEDDER).run_each(feeds)).close


@pytest.mark.parametrize(
    ("rows", "columns", "scale"),
    [(301, 1920, 2 / 3), (301, 1920, 0.25), (90, 300, 1), (700, 4000, 0.12), (64, 5000, 0.256), (1, 1, 1)],
)
def test_a_picture_scaled_in_the_graph_is_the_one_that_the_cpu_makes(rows, columns, scale):
    cast = helper.make_node("Cast", ["image"], ["y"], to=TensorProto.FLOAT)
    ends = ("image", TensorProto.UINT8, [1, "h", "w", 3]), ("y", TensorProto.FLOAT, None)
    scale_inside(graph := Graph.of(small_model([cast], *ends)))
    image = np.random.default_rng(0).integers(0, 256, (rows, columns, 3), np.uint8)
    ((inside,),) = Session(graph.content()).run_each([with_rulers(image, scale)])
    assert inside.shape == (outside := scaled_and_padded(image, scale)["image"]).shape
    assert abs(inside - outside).max() < 2


@pytest.mark.skipif(not cpu_has_int8(), reason="this CPU has no INT8 instructions")
def test_a_cpu_runs_the_bundled_detector_in_int8_and_finds_the_same_ships():
    rounded = Detector(backend="onnxruntime", int8=True).model
    exact, feeds = Detector(backend="onnxruntime").model, [{"image": strip[None]} for strip in islice(strips(7), 8)]
    assert (rounded.precision, exact.precision) == ("int8", "fp32")
    answers = rounded.runner.run_each(feeds), exact.runner.run_each(feeds)
    assert compare("detector", *answers, int8=True).close
    assert not np.array_equal(*answers)


@pytest.mark.parametrize(
    ("change", "close"), [((0.2, 0, 0.2, 0, 0), True), ((6, 0, 6, 0, 0), False), ((0, 0, 0, 0, -0.05), False)]
)
def test_boxes_agree_in_any_order_but_not_when_they_move_or_fade(change, close):
    rows = np.array([(x, 50, x + 100, 80, 0.9) for x in (0, 200, 400)] + [(0, 0, 9, 9, 0.01)])
    assert compare("detector", [[rows[::-1] + change]], [[rows]]).close == close
