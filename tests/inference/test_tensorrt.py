"""TensorRT's real parser and builder, which need no GPU with TensorRT-RTX."""

import importlib.util

import pytest

from riverlens.export.embedder import export_embedder
from riverlens.export.int8_ranges import measure_ranges
from riverlens.export.onnx_file import labelled
from riverlens.inference import tensorrt
from riverlens.inference.embedder import BATCH
from riverlens.inference.gpu_forms import Form
from riverlens.inference.graphs import int8
from riverlens.inference.graphs.plain import plain
from riverlens.inference.model_file import PRECISION_KEY, RANGES_KEY
from riverlens.inference.runtime import BUNDLED, Model
from riverlens.inference.sessions import Session
from riverlens.models.fgsr import Design, FgsrNet

HAS_GPU = tensorrt.problem_here() is None
builds = pytest.mark.skipif(
    not (HAS_GPU or importlib.util.find_spec("tensorrt_rtx")), reason="TensorRT-RTX is made only for x86"
)


def converts(form, content):
    plan = tensorrt.build_plan(graph := form.graph(content), form.ranges, form.kind, for_this_gpu=HAS_GPU)
    return len(plan) > len(graph) / 2


@builds
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("kind", ["detector", "embedder", "classifier"])
def test_tensorrt_converts_each_bundled_model(kind, precision):
    assert converts(Form(kind, precision), (BUNDLED / f"{kind}.onnx").read_bytes())


@builds
def test_tensorrt_converts_the_embedder_for_batches():
    assert converts(Form("embedder", "fp16", BATCH), (BUNDLED / "embedder.onnx").read_bytes())


@builds
@pytest.mark.parametrize("kind", ["detector", "embedder"])
def test_tensorrt_converts_int8(kind):
    content, labels = (BUNDLED / f"{kind}.onnx").read_bytes(), {PRECISION_KEY: "int8"}
    if kind == "embedder":
        labels[RANGES_KEY] = measure_ranges(content, Form(kind, "fp32").trials(content, Session(content))[0])
    int8.for_gpu(graph := plain(labelled(content, labels)))
    assert sum(node.op_type == "QuantizeLinear" for node in graph.nodes) > 10
    assert converts(Form(kind, "int8"), graph.content())


@builds
def test_the_paper_size_exports_and_tensorrt_converts_it(tmp_path):
    export_embedder(FgsrNet(Design("paper")), path := tmp_path / "paper.onnx")
    assert Model("embedder", path, "onnxruntime").input_shapes == {"crop": [1, 256, 256, 3]}
    assert all(converts(Form("embedder", precision), path.read_bytes()) for precision in ("fp32", "fp16"))
