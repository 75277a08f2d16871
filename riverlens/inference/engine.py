"""A TensorRT engine at work: pinned buffers, and a CUDA graph for each shape of input that keeps coming."""

import logging
import math
import threading
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.errors import RiverlensError
from riverlens.inference import driver, tensorrt
from riverlens.inference.driver import Buffer, call

log = logging.getLogger(__name__)

CAPTURE_AFTER = 8
"""Runs of one shape. A capture costs some milliseconds, which a close-up's passing shape would not win back."""
MOST_GRAPHS = 8
_MOST_COUNTED = 256

type Shapes = tuple[tuple[int, ...], ...]


class _Graph(NamedTuple):
    launchable: Any
    context: Any
    """A graph is spoilt by any later change to the context that it was captured from, so each has its own."""
    output_shapes: Shapes


class Engine:
    """Its buffers are made once, for the largest shapes, so the addresses that a graph holds stay true."""

    def __init__(self, plan: bytes, ranges: tensorrt.Ranges, outputs: Sequence[str]) -> None:
        trt = tensorrt.library()
        driver.attach()
        self._lock, self._outputs, self._held = threading.Lock(), outputs, ExitStack()
        self._graphs: dict[Shapes, _Graph] = {}
        """The least lately used is first."""
        self._runs = Counter[Shapes]()
        weakref.finalize(self, _release, self._graphs, self._held).atexit = False
        self._runtime = trt.Runtime(tensorrt.logger())
        if (engine := self._runtime.deserialize_cuda_engine(plan)) is None:
            raise RiverlensError("TensorRT cannot load its engine; its reason is above.")
        self._engine, names = engine, [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self._inputs = [name for name in names if name not in outputs]
        self._stream = call("cuStreamCreate", int(driver.bindings().CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._held.callback(call, "cuStreamDestroy", self._stream)
        # TensorRT-RTX captures its own graphs, since it changes its kernels as it learns the shapes.
        self._captures = not tensorrt.is_rtx()
        self._scratch = self._on_device(engine.device_memory_size_v2) if self._captures else None
        self._buffers: dict[str, Buffer] = {}
        self._context = self._new_context()
        largest = tuple(ranges[name][2] if name in ranges else engine.get_tensor_shape(name) for name in self._inputs)
        shapes = *largest, *self._shape(self._context, largest)
        for name, shape in zip((*self._inputs, *outputs), shapes, strict=True):
            dtype = np.dtype(trt.nptype(engine.get_tensor_dtype(name)))
            size_bytes = math.prod(shape) * dtype.itemsize
            self._held.callback(call, "cuMemFreeHost", on_host := call("cuMemAllocHost", size_bytes))
            self._buffers[name] = Buffer.of(self._on_device(size_bytes), on_host, size_bytes, dtype)
        self._bind(self._context)

    def run_each(self, feeds: Sequence[Mapping[str, Array]]) -> list[list[Array]]:
        """An input that is the start of the feed before's is not sent again."""
        with self._lock:
            driver.attach()
            return [self._run(inputs, before) for inputs, before in zip(feeds, [{}, *feeds], strict=False)]

    def plan(self) -> bytes:
        return bytes(self._engine.serialize())

    def _run(self, inputs: Mapping[str, Array], before: Mapping[str, Array]) -> list[Array]:
        shapes = tuple(inputs[name].shape for name in self._inputs)
        if graph := self._graphs.pop(shapes, None):
            self._graphs[shapes] = graph
        output_shapes = graph.output_shapes if graph else self._shape(self._context, shapes)
        try:
            for name in self._inputs:
                if not (name in before and _starts(before[name], inputs[name])):
                    self._send(self._buffers[name], inputs[name])
            if graph:
                call("cuGraphLaunch", graph.launchable, self._stream)
            else:
                self._enqueue(self._context)
            outputs = [
                self._fetch(self._buffers[name], shape)
                for name, shape in zip(self._outputs, output_shapes, strict=True)
            ]
        finally:
            call("cuStreamSynchronize", self._stream)
        outputs = [values.copy() for values in outputs]
        if self._captures and not graph and self._is_usual(shapes):
            self._capture(shapes)
        return outputs

    def _send(self, buffer: Buffer, array: Array) -> None:
        np.copyto(values := buffer.values[: array.size].reshape(array.shape), array)
        call("cuMemcpyHtoDAsync", buffer.on_device, buffer.on_host, values.nbytes, self._stream)

    def _fetch(self, buffer: Buffer, shape: tuple[int, ...]) -> Array:
        """It holds the values once the stream is done."""
        values = buffer.values[: math.prod(shape)].reshape(shape)
        call("cuMemcpyDtoHAsync", buffer.on_host, buffer.on_device, values.nbytes, self._stream)
        return values

    def _is_usual(self, shapes: Shapes) -> bool:
        if len(self._runs) > _MOST_COUNTED:
            self._runs.clear()
        self._runs[shapes] += 1
        return self._runs[shapes] >= CAPTURE_AFTER

    def _capture(self, shapes: Shapes) -> None:
        del self._runs[shapes]
        if len(self._graphs) == MOST_GRAPHS:
            call("cuGraphExecDestroy", self._graphs.pop(next(iter(self._graphs))).launchable)
        try:
            self._bind(context := self._new_context())
            output_shapes = self._shape(context, shapes)
            self._enqueue(context)  # the first run of a shape does work that cannot be captured
            call("cuStreamSynchronize", self._stream)
            self._graphs[shapes] = _Graph(self._recorded(context), context, output_shapes)
        except RiverlensError as error:
            self._captures = False
            log.warning("A CUDA graph could not be captured, so this model runs a little slower. %s", error)

    def _recorded(self, context: Any) -> Any:
        # Other threads go on using the GPU meanwhile.
        mode = driver.bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        call("cuStreamBeginCapture", self._stream, mode)
        with ExitStack() as stack:
            try:
                self._enqueue(context)
            finally:
                stack.callback(call, "cuGraphDestroy", graph := call("cuStreamEndCapture", self._stream))
            return call("cuGraphInstantiate", graph, 0)

    def _new_context(self) -> Any:
        trt = tensorrt.library()
        if self._scratch is None:
            self._config = self._engine.create_runtime_config()
            self._config.cuda_graph_strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
            context = self._engine.create_execution_context(self._config)
        else:
            context = self._engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        if context is None:
            raise RiverlensError("TensorRT cannot start its engine. The GPU may be short of memory.")
        if self._scratch is not None:  # one runs at a time, so they share it
            context.set_device_memory(self._scratch, self._engine.device_memory_size_v2)
        return context

    def _bind(self, context: Any) -> None:
        for name, buffer in self._buffers.items():
            context.set_tensor_address(name, buffer.on_device)

    def _shape(self, context: Any, shapes: Shapes) -> Shapes:
        """Sets the inputs' shapes, and gives the outputs'."""
        for name, shape in zip(self._inputs, shapes, strict=True):
            if not context.set_input_shape(name, shape):
                raise RiverlensError(f"The TensorRT engine does not take {name} of shape {shape}.")
        return tuple(tuple(context.get_tensor_shape(name)) for name in self._outputs)

    def _enqueue(self, context: Any) -> None:
        if not context.execute_async_v3(int(self._stream)):
            raise RiverlensError("TensorRT failed to run an engine; its reason is above.")

    def _on_device(self, size_bytes: int) -> int:
        self._held.callback(call, "cuMemFree", address := call("cuMemAlloc", max(size_bytes, 1)))
        return int(address)


def _starts(whole: Array, part: Array) -> bool:
    """Whether `part` is the first values of `whole`, in the same memory."""
    return (
        part.size <= whole.size
        and part.flags.c_contiguous
        and whole.flags.c_contiguous
        and part.ctypes.data == whole.ctypes.data
    )


def _release(graphs: dict[Shapes, _Graph], held: ExitStack) -> None:
    with suppress(RiverlensError), held:  # a GPU that has failed frees nothing
        driver.attach()
        while graphs:
            call("cuGraphExecDestroy", graphs.popitem()[1].launchable)
