"""The CPU engine."""

import io
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, cached_property
from queue import Empty, SimpleQueue

import numpy as np
import openvino as ov

from lookonce.engines import Candidates, isa
from lookonce.engines import cache as disk
from lookonce.errors import SettingError
from lookonce.model import Model
from lookonce.versions import version_of

_TYPES = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}
# Each stream has its own copy of the activations, and past this many Python cannot feed them.
_MOST_STREAMS = 8

_compiling = threading.Lock()
_first_inference, _has_inferred = threading.Lock(), threading.Event()


@cache
def _core() -> ov.Core:
    return ov.Core()


def native_precisions() -> list[str]:
    """The fastest first."""
    capabilities = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    halves = [name for name in ("bf16", "fp16") if isa.allows(name.upper(), "FP16")]
    return [name for name in (*halves, "fp32") if name.upper() in capabilities]


def graph_form(precision: str) -> str:
    """The form of graph that suits this CPU."""
    from numpy._core._multiarray_umath import __cpu_features__ as has

    if precision == "int8":
        vnni = has.get("AVX512VNNI") and isa.allows("VNNI", "BF16", "FP16")
        return "int7" if has.get("SSE2") and not vnni else "int8"
    narrow = has.get("SSE2") and not (has.get("AVX512F") and isa.allows("AVX512"))
    return "winograd" if narrow and precision == "fp32" else "plain"


def _infer(request: ov.InferRequest, image: np.ndarray) -> list[np.ndarray]:
    # The bindings build their type tables on first use, and deadlock if two threads do that at
    # once. So the first request of a process runs alone.
    with nullcontext() if _has_inferred.is_set() else _first_inference:
        request.infer(image[None], share_inputs=True, share_outputs=True)
        outputs = [tensor.data.transpose(0, 3, 1, 2) for tensor in request.output_tensors]
        _has_inferred.set()
    return outputs


class OpenVinoEngine:
    device = "cpu"
    batch = 1

    def __init__(
        self, model: Model, precision: str = "auto", outputs: tuple[int, ...] = ()
    ) -> None:
        native = native_precisions()
        if precision == "auto":
            precision = "int8" if model.ranges else native[0]
        if precision == "int8" and not model.ranges:
            raise SettingError("int8 needs a calibrated model; make one with `lookonce quantize`")
        if precision not in (*native, "int8"):
            raise SettingError(f"this CPU has no {precision}; it has {', '.join(native)}")
        self._model, self.precision = model, precision
        self._outputs = outputs or model.spec.outputs
        self._type = _TYPES.get(precision, _TYPES[native[0]])
        self._streams = min(_core().get_property("CPU", "RANGE_FOR_STREAMS")[1], _MOST_STREAMS)
        self.workers = self._streams + 1
        self._compiled: dict[bool, tuple[ov.CompiledModel, SimpleQueue[ov.InferRequest]]] = {}

    def run(
        self, images: Sequence[np.ndarray], cutoffs: Sequence[float], busy: bool
    ) -> list[list[Candidates]]:
        found = []
        for image in images:
            with self.outputs(image, busy) as outputs:
                heads = zip(self._model.spec.heads.values(), outputs, strict=True)
                all_rows = [version_of(head).to_rows(head, output)[0] for head, output in heads]
                passed = [
                    np.flatnonzero(rows[:, 4] >= c)
                    for rows, c in zip(all_rows, cutoffs, strict=True)
                ]
                found.append(
                    [Candidates(rows[at], at) for rows, at in zip(all_rows, passed, strict=True)]
                )
        return found

    @contextmanager
    def outputs(self, image: np.ndarray, busy: bool = False) -> Iterator[list[np.ndarray]]:
        """Views of the output layers, (1, channels, height, width), valid within the block."""
        with _compiling:
            if busy not in self._compiled:
                self._compiled[busy] = self._compile(busy), SimpleQueue()
        compiled, idle = self._compiled[busy]
        try:
            request = idle.get_nowait()
        except Empty:
            request = compiled.create_infer_request()
        yield _infer(request, image)
        idle.put(request)

    @cached_property
    def _fingerprint(self) -> str:
        return disk.fingerprint(self._model)

    def _compile(self, busy: bool) -> ov.CompiledModel:
        """One image is fastest on all the cores together; many, on a core or a few each."""
        core, form = _core(), graph_form(self.precision)
        settings = {
            "INFERENCE_PRECISION_HINT": self._type,
            "ENABLE_CPU_PINNING": False,
            **({"NUM_STREAMS": self._streams, "PERFORMANCE_HINT": "THROUGHPUT"} if busy else {}),
        }
        machine = (
            ov.__version__,
            core.get_property("CPU", "FULL_DEVICE_NAME"),
            isa.limit(),
        )
        path = disk.entry(self._fingerprint, form, self._outputs, settings, machine)
        with suppress(OSError, RuntimeError, ValueError):  # Absent or damaged: compile it again.
            os.utime(path)
            return core.import_model(ov.Tensor(np.fromfile(path, np.uint8)), "CPU", settings)

        from lookonce.engines.cpu_graph import cpu_graph

        graph = core.read_model(cpu_graph(self._model, form, self._outputs))
        compiled = core.compile_model(graph, "CPU", settings)
        del graph
        compiled.export_model(blob := io.BytesIO())
        threading.Thread(
            target=disk.store, args=(path, blob.getbuffer()), name="lookonce-cache"
        ).start()
        return compiled
