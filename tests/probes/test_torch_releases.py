"""The probes' calls into torch, on this environment's release and on those in ENVDOCTOR_TEST_PYTHONS."""

import json
import os
import subprocess
import sys

import pytest

from tests import lab

PYTHONS = [sys.executable, *filter(None, os.environ.get("ENVDOCTOR_TEST_PYTHONS", "").split(os.pathsep))]
# The stages that the command runs only on a GPU, here on the CPU, where old releases can run too.
STAGES = """
import inspect, json, os, torch
from probes import bench, channel, live, models, trial

quiet = channel.Channel(os.open(os.devnull, os.O_WRONLY))
one = trial.Trial(torch, quiet, "cpu", 0, None)
for step in (one.context, one.kernel, one.matmul, one.convolution, one.round_trip, one.transfer):
    step()

session = bench.Session(torch, quiet, None, models.Model("densenet121"), 1)
two = bench.Bench(session, "cpu", 0)
two.load_model()
two.pins = False
two.first_transfer()
two.alternatives()

for dtype in models.ITEM_BYTES:
    torch.nn.Parameter(torch.ones((2,), dtype=getattr(torch, dtype)), requires_grad=False)
for name in ("synchronize", "set_device", "get_device_name", "get_device_properties"):
    inspect.signature(getattr(torch.cuda, name)).bind(0)
print(json.dumps([one.facts["round_trip"], list(two.raw["alternatives"]), live.why_no_mps(torch)]))
"""

pytestmark = [pytest.mark.torch, pytest.mark.parametrize("python", PYTHONS)]


def test_the_stages(cuda_python, python):
    printed = subprocess.check_output([python, "-B", "-c", STAGES], cwd=lab.ROOT, env=lab.environment())
    round_trip, alternatives, no_mps = json.loads(printed)
    assert (round_trip, alternatives) == (True, ["flat", "half"])
    assert "mps" in no_mps.lower() and "\n" not in no_mps


def test_the_commands_without_a_driver(cuda_python, python):
    report = lab.check(python)
    assert (report["verdict"], lab.alarms(report)) == ("ok", [])
    assert "75" in report["facts"]["torch"]["sass"]
    (result,) = lab.check(python, "--device", "cpu", "--repeat", "1", command="bench-transfer")["benchmarks"]
    assert result["model"]["tensors"] == 727 and result["seconds"]["warm_transfer"] > 0
