"""Describes a study's space and direction for its file, and compares two descriptions."""

from typing import Any

import numpy as np

from jaxbo.study.values import Values, labels


def describe(values: Values, direction: str) -> dict[str, Any]:
    """Plain data that JSON holds exactly."""
    codec, layout, space = values.codec, values.layout, {}
    sides = map(layout.pieces, (codec.low, codec.high, codec.step))
    for slot, low, high, step in zip(layout.slots, *sides, strict=True):
        entry: dict[str, Any] = {"kind": slot.kind.__name__}
        if slot.options:
            entry["options"] = labels(values.options[slot.name])
        else:
            entry |= {"low": low.tolist(), "high": high.tolist()}
            entry |= {"log": True} if slot.log else {}
            entry |= {"step": step.item()} if slot.stepped else {}
        space[slot.name] = entry
    return {"direction": direction, "space": space}


def require_distinct(settings: dict[str, Any]) -> None:
    """Refuses options whose order a file could not check."""
    for name, entry in settings["space"].items():
        options = entry.get("options", [])
        if len(set(options)) < len(options):
            raise ValueError(
                f"{name}: a stored study cannot tell these options apart: {', '.join(options)}. "
                "Make the options names, and look the objects up in the objective"
            )


def _widens(old: dict[str, Any], new: dict[str, Any]) -> bool:
    if any(old.get(field) != new.get(field) for field in ("kind", "log", "step")):
        return False
    if "options" in old:
        return new["options"][: len(old["options"])] == old["options"]
    if np.shape(old["low"]) != np.shape(new["low"]):
        return False
    below, above = np.subtract(old["low"], new["low"]), np.subtract(new["high"], old["high"])
    steps = below / old["step"] if "step" in old else 0
    return bool(np.all((below >= 0) & (above >= 0) & (abs(steps - np.round(steps)) < 1e-6)))


def _show(entry: dict[str, Any] | None) -> str:
    if entry is None:
        return "nothing"
    if "options" in entry:
        return f"Choice([{', '.join(entry['options'])}])"
    fields = (
        f"{k}={np.array(v) if isinstance(v, list) else v}" for k, v in entry.items() if k != "kind"
    )
    return f"{entry['kind']}({', '.join(fields)})"


def require_compatible(stored: dict[str, Any], given: dict[str, Any], widen: bool) -> None:
    """Raises, showing each difference, unless `given` equals `stored` or may widen it."""
    old, new = stored["space"], given["space"]
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    wider = {
        name for name in changed if name in old and name in new and _widens(old[name], new[name])
    }
    lines = [
        f"{name}: stored {_show(old.get(name))}, given {_show(new.get(name))}"
        + (" (pass widen=True to widen it)" if name in wider else "")
        for name in changed
        if not (widen and name in wider)
    ]
    if old.keys() == new.keys() and list(old) != list(new):
        lines.append(f"order: stored {list(old)}, given {list(new)}")
    if stored["direction"] != given["direction"]:
        lines.append(f"direction: stored {stored['direction']}, given {given['direction']}")
    if lines:
        raise ValueError("\n  ".join(["the stored study differs from this one:", *lines]))
