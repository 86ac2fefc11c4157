"""The table and the chart of the CPU benchmark."""

from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import armnn_core as armnn

_PACKAGES = ("ai-edge-litert", "numba", "onnxruntime", "openvino")


class Result(NamedTuple):
    """The median milliseconds of each runtime, and how far the outputs are from `own`'s."""

    model: str
    threads: int
    cpuacc_error: float
    openvino_error: float | None
    cpuacc: float
    own: float
    openvino: float | None = None

    @property
    def ratio(self) -> float:
        return self.cpuacc / self.own

    @property
    def ratio_to_fastest(self) -> float:
        return self.cpuacc / min(self.own, self.openvino or self.own)

    def __str__(self) -> str:
        return f"{self.model} on {self.threads}: {' '.join(self.cells())}"

    def cells(self) -> list[str]:
        times = (self.cpuacc, self.own, self.openvino)
        return [*(f"{x:#.3g}".rstrip(".") if x else "-" for x in times), f"{self.ratio:.2f}"]


def describe_machine() -> str:
    with armnn.Runtime(armnn.CreationOptions(backends=["CpuAcc"])) as runtime:
        processor = runtime.device_spec.get_backend("CpuAcc").get_device_name()
    installed = {x.name.replace("_", "-"): x.version for x in distributions()}
    versions = [f"{name} {installed[name]}" for name in _PACKAGES if name in installed]
    return f"Milliseconds a call on {processor}, with {', '.join(versions)}."


def _by_threads(results: Sequence[Result]) -> dict[int, list[Result]]:
    counts = dict.fromkeys(result.threads for result in results)
    return {count: [x for x in results if x.threads == count] for count in counts}


def _threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def markdown_table(results: Sequence[Result]) -> str:
    groups = _by_threads(results)
    header = [x for n in groups for x in (f"CpuAcc, {_threads(n)}", "Own", "OpenVINO", "Ratio")]
    rows = [["Model", *header], ["---", *["---:"] * len(header)]]
    for same_model in zip(*groups.values()):
        rows.append([same_model[0].model, *(x for result in same_model for x in result.cells())])
    for title, field in ("the own runtime", "ratio"), ("the faster peer", "ratio_to_fastest"):
        means = (geometric_mean(getattr(x, field) for x in group) for group in groups.values())
        cells = [cell for mean in means for cell in ("", "", "", f"**{mean:.2f}**")]
        rows.append([f"**Geometric mean, over {title}**", *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw_chart(results: Sequence[Result], path: Path) -> None:
    """A bar for CpuAcc's time over the own runtime's, and a mark for OpenVINO's."""
    import matplotlib
    from matplotlib.figure import Figure

    groups, widest = _by_threads(results), 1.6
    figure = Figure((10, 1.3 + 0.22 * len(results) / len(groups)), layout="constrained")
    panels = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for panel, (count, group) in zip(panels, groups.items()):
        panel.barh([x.model for x in group], [x.ratio for x in group], label="CpuAcc")
        marks = [(min(x.openvino / x.own, widest), x.model) for x in group if x.openvino]
        if marks:
            label = f"OpenVINO (at the edge: {widest} or more)"
            panel.scatter(
                *zip(*marks), s=14, color="darkorange", label=label, clip_on=False, zorder=3
            )
        panel.axvline(1, color="black", linewidth=1)
        mean = geometric_mean(x.ratio for x in group)
        panel.set(title=f"{_threads(count)}: geometric mean {mean:.2f}", xlim=(0, widest))
        panel.set(xlabel="Time over LiteRT's or ONNX Runtime's", ylim=(len(group) - 0.4, -0.6))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cpu"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
