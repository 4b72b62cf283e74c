"""Removes what is private from the facts, field by field, and leaves what a diagnosis needs."""

from typing import Any

import msgspec

from envdoctor.model.facts import Facts
from envdoctor.redact import addresses, secrets
from envdoctor.redact.names import Names
from envdoctor.redact.uuids import Uuids

# Fields that hold a version, a product's name or a fixed word. Every other text is searched, so a new field is safe.
PUBLIC = {
    *("version", "build", "cuda", "hip", "glibc", "capability", "requires", "requires_torch", "distribution_version"),
    *("name", "package", "replaced", "missing", "sass", "ptx", "arch_list", "vendor", "device", "bus_id", "pci_id"),
    *("os", "arch", "distribution", "container", "driver", "kind", "backend", "family", "through", "installer"),
    *("shell", "chosen_by", "implementation", "compute_mode", "throttle", "probe", "outcome", "source", "ignore"),
    *("rule", "case", "marked_by", "area", "stopped_by", "reached", "signal"),
    *("tool", "selectors", "range", "locked_torch", "indexes", "distribution_like"),
}
IDENTITY = {"hostname": "<host>", "user": "<user>", "home": "~", "other_users": []}


def redacted(facts: Facts) -> Facts:
    names, uuids = Names(facts.machine), Uuids(facts.gpus or [])
    versions = {package.version for package in facts.packages}

    def clean(value: Any, key: str = "") -> Any:
        if isinstance(value, dict) and key != "requires":
            # The name of a model is the user's own: a file's or a module's.
            return {name: clean(inner, key if key == "model" else name) for name, inner in value.items()}
        if isinstance(value, list):
            return [clean(inner, key) for inner in value]
        if not isinstance(value, str) or key in PUBLIC:
            return value
        return names.remove(addresses.remove(secrets.remove(uuids.remove(value)), versions))

    tree = clean(msgspec.to_builtins(facts))
    machine = tree.get("machine", {})
    machine.update({key: stand_in for key, stand_in in IDENTITY.items() if key in machine})
    return msgspec.convert(tree, Facts)
