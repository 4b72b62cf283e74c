"""What scan assumes of torch, and what its edits do, tried on the real CUDA build under the simulated driver."""

import subprocess
from typing import NamedTuple

import pytest

from envdoctor.sources.scan.library.cuda import REQUIRING
from tests import lab
from tests.sources.scan.samples import found, mistakes, patched

# Each piece of code runs in a fork of one process that has imported torch, which leaves CUDA unstarted.
RUNNER = """
import os, sys, warnings
import torch, torch._dynamo
warnings.simplefilter("ignore")
for code in sys.argv[1:]:
    if not os.fork():
        names = {"__name__": "__main__"}
        try:
            exec(code, names)
            outcome = names.get("outcome", "ran")
        except Exception:
            outcome = "raised"
        os.write(1, f"{outcome}\\n".encode())
        os._exit(0)
    os.wait()
"""
START = "import os, time, torch\n"


def outcomes(python, scenario, programs):
    command = [*map(str, lab.simulated(scenario)), python, "-c", RUNNER, *programs]
    return subprocess.run(command, capture_output=True, text=True, env=lab.environment(), timeout=150).stdout.split()


ARGUMENTS = {"set_per_process_memory_fraction": "0.5"}
CALLS = [f"torch.cuda.{name}({ARGUMENTS.get(name, '')})" for name in REQUIRING.split()]
CALLS += """torch.cuda.synchronize()
torch.cuda.current_device()
torch.cuda.set_device(0)
torch.cuda.set_device(-1)
torch.cuda.Stream()
torch.cuda.current_stream()
torch.cuda.Event().record()
torch.cuda.FloatTensor(1)
torch.ones(1).pin_memory()
torch.ones(1, device="cuda")
with torch.cuda.device(0): pass
with torch.cuda.stream(None): pass
torch.cuda.is_available()
torch.cuda.device_count()
torch.cuda.empty_cache()
torch.cuda.manual_seed_all(0)
torch.cuda.max_memory_allocated()
torch.amp.GradScaler()
torch.device("cuda")""".splitlines()


def test_exactly_the_calls_that_raise_without_a_gpu_are_reported(cuda_python):
    programs = [START + 'device = "cuda" if torch.cuda.is_available() else "cpu"\n' + call for call in CALLS]
    expected = {call: "raised" if found(program) else "ran" for call, program in zip(CALLS, programs, strict=True)}
    assert dict(zip(CALLS, outcomes(cuda_python, "no-driver", programs), strict=True)) == expected


def test_choosing_gpus_is_reported_as_late_only_where_it_has_no_effect(cuda_python):
    end = '\nos.environ["CUDA_VISIBLE_DEVICES"] = "1"\ntorch.ones(1).cuda()\noutcome = torch.cuda.device_count()'
    seen = outcomes(cuda_python, "a100 gpu_count=2", [START + call + end for call in CALLS])
    tried = {call: outcome for call, outcome in zip(CALLS, seen, strict=True) if outcome != "raised"}
    assert len(tried) > 20
    assert tried == {call: "2" if found(START + call + end) else "1" for call in tried}


TRAINING = """
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.{}(model.parameters(), foreach=False)
model.to("cuda")
model(torch.ones(4, device="cuda")).sum().backward()
optimizer.step()
"""
WORKERS = """
data = torch.utils.data.TensorDataset(torch.ones(8, 4).cuda())
for batch in torch.utils.data.DataLoader(data, batch_size=2, num_workers=1): pass
"""
LATE = """
torch.cuda.is_available()
os.environ["CUDA_VISIBLE_DEVICES"] = "1"
torch.ones(1).cuda()
outcome = torch.cuda.device_count()
"""
WAIT = """
x = torch.ones(4, 4, device="cuda:1")
x + x
torch.cuda.synchronize()
outcome = torch._C._cuda_hasPrimaryContext(0)
"""
FALLBACK = """
device = "cuda" if torch.cuda.is_available() else "cpu"
print(end=torch.cuda.get_device_name(0)[:0])
"""


class Trial(NamedTuple):
    program: str
    before: str
    after: str


TRIALS = {
    "a100 gpu_count=2": [
        Trial(TRAINING.format("Adagrad"), before="raised", after="ran"),
        Trial(TRAINING.format("Adam"), before="ran", after="ran"),
        Trial(WORKERS, before="raised", after="ran"),
        Trial(LATE, before="2", after="1"),
        Trial(WAIT, before="True", after="False"),
    ],
    "no-driver": [Trial(FALLBACK, before="raised", after="ran")],
}


@pytest.mark.parametrize("scenario", TRIALS)
def test_the_programs_go_wrong_and_the_edits_mend_them(cuda_python, scenario):
    programs, expected = [], []
    for trial in TRIALS[scenario]:
        text = START + trial.program
        programs += [text, patched(text, mistakes(text)[0].patches)]
        expected += [trial.before, trial.after]
    assert outcomes(cuda_python, scenario, programs) == expected
