"""Grappler's passes, and the value of `grappler`."""

from dataclasses import dataclass, field
from typing import Any

from numabench.errors import unknown
from numabench.scenario.values.kinds import SWITCH, ValueKind, as_switch, as_word, count

Passes = dict[str, bool | int | str]


@dataclass(frozen=True)
class Pass:
    on_by_default: bool = False
    kind: ValueKind = SWITCH
    enum: dict[Any, str] = field(default_factory=dict)
    """`RewriterConfig`'s name for each value, where its field is an enum."""
    public: bool = True
    """Whether `set_experimental_options` reaches it."""

    def in_config(self, value: bool | int | str) -> bool | int | str:
        return self.enum.get(value, value)


def _rewriter_pass(values: dict[Any, str], *, on_by_default: bool = False) -> Pass:
    by_word = {str(value).lower(): value for value in values}

    def read(value: Any) -> Any:
        if as_word(value) in by_word:
            return by_word[as_word(value)]
        try:
            return by_word[str(as_switch(value)).lower()]
        except (KeyError, ValueError):
            raise ValueError(unknown("value", str(value), by_word)) from None

    return Pass(on_by_default, ValueKind(read, {"enum": list(values)}), values, public=False)


_TOGGLE = {True: "ON", False: "OFF"}
_ON, _OFF = Pass(on_by_default=True, enum=_TOGGLE), Pass(enum=_TOGGLE)
PASSES = {
    "arithmetic_optimization": _ON,
    "auto_mixed_precision": _OFF,
    "auto_mixed_precision_mkl": _OFF,
    "auto_mixed_precision_onednn_bfloat16": _OFF,
    "common_subgraph_elimination": _rewriter_pass(_TOGGLE, on_by_default=True),
    "constant_folding": _ON,
    "cpu_layout_conversion": _rewriter_pass(
        {
            False: "NO_CONVERSION_ON_CPU",
            "nchw_to_nhwc": "NCHW_TO_NHWC",
            "nhwc_to_nchw": "NHWC_TO_NCHW",
        }
    ),
    "debug_stripper": _OFF,
    "dependency_optimization": _ON,
    "disable_meta_optimizer": Pass(),
    "disable_model_pruning": Pass(),
    "experimental_conditional_code_motion": _rewriter_pass(_TOGGLE),
    "function_optimization": _ON,
    "implementation_selector": _ON,
    "layout_optimizer": _ON,
    "loop_optimization": _ON,
    "memory_optimization": _rewriter_pass(
        {
            True: "DEFAULT_MEM_OPT",
            False: "NO_MEM_OPT",
            "manual": "MANUAL",
            "heuristics": "HEURISTICS",
            "swapping_heuristics": "SWAPPING_HEURISTICS",
            "recomputation_heuristics": "RECOMPUTATION_HEURISTICS",
            "scheduling_heuristics": "SCHEDULING_HEURISTICS",
        },
        on_by_default=True,
    ),
    "meta_optimizer_iterations": _rewriter_pass({1: "ONE", 2: "TWO"}),
    "min_graph_nodes": Pass(kind=count(least=-1, most=2**31 - 1)),
    "pin_to_host_optimization": _OFF,
    "remapping": _ON,
    "scoped_allocator_optimization": _OFF,
    "shape_optimization": _ON,
    "use_plugin_optimizers": _ON,
}

# What passes named over `grappler: false` are laid on.
ALL_OFF: Passes = {name: False for name, known in PASSES.items() if known.on_by_default} | {
    "disable_model_pruning": True
}


def _read_grappler(value: Any) -> bool | Passes:
    if not isinstance(value, dict):
        return as_switch(value)
    passes: dict[str, Any] = {}
    for name, state in value.items():
        if (known := PASSES.get(name.lower())) is None:
            raise ValueError(unknown("Grappler pass", name, PASSES))
        passes[name.lower()] = None if state is None else known.kind.read(state)
    return dict(sorted(passes.items())) or True


GRAPPLER = ValueKind(
    _read_grappler,
    {
        "type": ["boolean", "object"],
        "properties": {name: known.kind.schema for name, known in PASSES.items()},
        "additionalProperties": False,
    },
)
