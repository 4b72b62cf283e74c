"""Prints the report's JSON Schema. After changing facts or findings, save it as envdoctor/report.schema.json.

With the argument `fleet`, it prints that of a summary of many machines, for envdoctor/fleet.schema.json.
"""

import json
import sys
from typing import Any

import msgspec

from envdoctor.model.fleet import Fleet
from envdoctor.model.plan import PlannedReport
from envdoctor.model.report import Report


def fleet() -> dict[str, Any]:
    """Returns the schema of diff and of many machines.

    It refers to the report's schema for what they share, so that a change to the facts leaves it as it is.
    """
    schema, shared = msgspec.json.schema(Fleet), msgspec.json.schema(Report)["$defs"]
    schema["$defs"] = {name: definition for name, definition in schema["$defs"].items() if name not in shared}
    text = json.dumps(schema)
    for name in shared:
        text = text.replace(f'"#/$defs/{name}"', f'"report.schema.json#/$defs/{name}"')
    return dict(json.loads(text))


def report() -> dict[str, Any]:
    """Returns the schema of a report, with the plan, which only fix gives."""
    (schema, _), definitions = msgspec.json.schema_components([Report, PlannedReport])
    definitions["Report"]["properties"]["plan"] = definitions.pop("PlannedReport")["properties"]["plan"]
    return {**schema, "$defs": definitions}


schema = fleet() if sys.argv[1:] == ["fleet"] else report()
print(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1))
