"""Records of formats 1 and 2, rewritten as records of format 3 with the same distribution.

The numbers here were constants in the code that drew from those records, and must never change.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._backends import QRNN
from .._core import Record

RENAMED = {
    "alone": "indicators",
    "axis": "transform",
    "coding": "encoding",
    "edges": "correction",
    "effects": "target_encodings",
    "gap": "missing",
    "heads": "predictives",
    "known_terms": "input_terms",
    "levels_off": "saturates",
    "line": "linear",
    "link": "regression",
    "margin": "marginal",
    "other": "numeric",
    "own": "weights",
    "ranks": "recalibration",
    "rest": "numbers",
    "resting": "point_mass",
    "rhythm": "calendar_effects",
    "usual": "outlier_scales",
    "view": "parent_scale",
    "viewer": "features",
}
# What a part gains, by a key (as renamed) that only such a part has.
ADDED: dict[str, Record] = {
    "dimensions": {"library": "pandas", "forms": (), "mixed": False, "given_names": ()},
    "warp": {"part": "column"},
    "curve": {"part": "normal_scores"},
    "target_encodings": {"reach": 40.0, "saturation": 3.0},
    "recalibration": {"unseen": None, "scaling": None},
    "zones": {"numbered": (), "partial": ()},
    "lookup": {"part": "chain_step"},
    "ramps": {"reach": 40.0},
    "numeric": {"farthest_score": 6.0, "grid": None},
    "sizes": {"most_levels": 32, "reach": 10.0},
    "outlier_scales": {"is_total": False, "bend": np.inf},
    "mixture": {"spread_reach": 5.0, "least_chance": 1e-4, "reaches": None},
    "is_panel": {
        "outliers": {"recurring": 3, "ratio": 4.0, "least_values": 20, "beside": 8},
        "smoothing": {
            "rates": (1.0, 0.6, 0.3, 0.12, 0.03),
            "memories": (0.9, 0.5),
            "span": 400,
            "edge_weight": 0.3,
            "drift_evidence": 6.0,
            "slope_spans": (4, 12, 36),
            "damping": 0.93,
            "error_spans": (4, 16),
            "leads": (4, 16),
            "least_error": 1e-3,
        },
        "base_forecasts": (
            *("smoothed_levels", "seasonal_naive", "trends", "seasonal_changes"),
            *("autoregression", "fixed_level", "mean_off_point_mass", "inputs"),
        ),
        "input_gain": 3.0,
        "recent_values": 3,
        "network_rows": None,
        "point_mass_spans": (0.3, 4.0, 16.0, 200.0),
    },
}


def migrate(old: Record) -> Record:
    record = _rewritten({key: value for key, value in old.items() if key != "noise"})
    if record["kind"] in ("direct", "forecaster"):
        return _forecaster(record)
    inputs = record.get("schema") or record.get("inputs")
    return {
        **record,
        "part": "model",
        "inputs": inputs and {"part": "schema" if "zones" in inputs else "one_hot", **inputs},
        "distribution": _distribution(record, old["noise"]),
        "grid": None,
        "reason": "it was stored by an earlier release",
    }


def _rewritten(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_rewritten, value))
    if not isinstance(value, dict):
        return value
    record: Record = {str(RENAMED.get(key, key)): _rewritten(entry) for key, entry in value.items()}
    for key in ADDED.keys() & record.keys():
        record = ADDED[key] | record
    return _classifier(record) if {"thetas", "factors"} <= record.keys() else record


def _classifier(record: Record) -> Record:
    """Its logits were a quantile head's outputs from the third on. Those past its classes go."""
    encoding, thetas = record["encoding"], np.array(record["thetas"])
    tables = np.column_stack([list(map(len, encoding["knots"])), encoding["indicators"]])
    for parts in map(QRNN(tables.astype(np.int32)).unpack, thetas):
        for array, padding in ((parts.head, 0), (parts.head_bias, -50)):
            array[:] = np.roll(array, -2, axis=-1)
            array[..., len(record["factors"]) :] = padding
    link = dict.fromkeys(["inputs", "values"], np.arange(2.0))
    return record | {
        "thetas": thetas,
        "sharpness": 1.0,
        "linear": None,
        "link": link,
        "unseen": None,
    }


def _distribution(record: Record, noise: Any) -> Record:
    kind = record["kind"]
    if kind == "link":
        return {"part": "quantile_regression", **record["regression"]}
    if kind == "table":
        schema = record["schema"]
        width = sum(1 if zone is None else 4 for zone in schema["zones"]) if schema else 0
        sizes = {"dimensions": record["layout"]["dimensions"], "x_width": width}
        relations = record["relations"] | {"exceptions": 0 * record["relations"]["floors"]}
        return {**record, "part": "table", "relations": relations, **sizes}
    generator = _generator(record, noise)
    if kind == "column":
        blend = {"blend": 0.5, "slope_ratios": np.array([[0.25, 4.0]] * 2)}
        return {**record, "part": "one_column", "generator": generator, **blend}
    if kind == "unconditional" and record["layout"]["dimensions"] == 1:
        # Its tails were exponential in the probability. In logits, that is this blend.
        ratios = np.repeat(1 - record["tails"][0, :, :1], 2, axis=1)
        parts = {"atoms": np.zeros(0), "shares": np.ones(1), "blend": 1.0, "slope_ratios": ratios}
        return {"part": "one_column", "generator": generator, **parts}
    return generator


def _generator(record: Record, noise: Any) -> Record:
    net, inputs = dict(record["net"]), record.get("inputs")
    generator = {
        "part": "generator",
        "on_device": net.pop("on_device", False),
        "net": net,
        "thetas": record["thetas"] if "thetas" in record else record["theta"][None],
        "noise": noise,
        "x_width": sum(len(levels or [0]) for levels in inputs["levels"]) if inputs else 0,
        "standardiser": record.get("features"),
        "encoding": record.get("encoding"),
        "tails": record.get("tails"),
        "linear": None,
        "noise_shape": None,
    }
    if record["kind"] == "conditional":  # latent = linear(x) + spreads * net(x, noise)
        spreads, encoding = record["spreads"][:, None], record["encoding"]
        generator["encoding"] = encoding | {"whitening": encoding["whitening"] / spreads}
        generator["linear"] = record["linear"] / spreads
        generator["noise_shape"] = (*record["calibration"].tolist(), 1.3)
    return generator


def _forecaster(record: Record) -> Record:
    calendar = record["step"] or None
    if isinstance(calendar, str):
        calendar = {"frequency": calendar, "months": (), "week": (), "typical": None}
    method = {**record, "part": "direct", "autoregression": record["linear"], "bases": ()}
    if record["kind"] == "forecaster":
        model, scaling = record["model"], record["scaling"]
        method |= record["support"] | {
            "part": "recursive",
            "scaling": scaling and np.array(scaling, float),
            "generator": _generator(model, None),
        }
    return {
        "part": "forecaster",
        "layout": record["layout"],
        "horizon": record["horizon"],
        "calendar": calendar,
        "columns": record.get("columns", dict.fromkeys(["id", "time", "target"])),
        "method": method,
        "missing": "unknown",
        "training": None,
    }
