"""Training programs as people write them. `# here: ID` marks each line that must get a finding."""

MISTAKES = """
import os
os.environ.setdefault("CUDA_LAUNCH_BLOCKING", "1")  # here: launch-blocking
import numpy, torch
import helpers
device = torch.device("cuda:1" if torch.cuda.is_available() else "cpu")
os.environ.update(CUDA_VISIBLE_DEVICES="1")  # here: late-visible-devices
torch.autograd.set_detect_anomaly(True, check_nan=False)  # here: launch-blocking

model = torch.nn.Linear(1024, 8)
first = torch.optim.SGD(model.parameters(), lr=0.1)  # here: optimizer-before-move
empty = torch.nn.Linear(4, 4, device="meta")
second = torch.optim.SGD(empty.parameters(), lr=0.1)  # here: optimizer-before-move
helpers.prepare(model, empty, device)
weights, quiet, event = torch.rand(100), torch.rand(100), torch.cuda.Event()
for step in range(20):
    array = numpy.random.rand(128, 1024)
    model(torch.from_numpy(array).float().to(device)).sum().backward()
    again = torch.from_numpy(array).float().to(device)  # here: repeated-transfer
    batch = {"x": torch.randn(256, 1024)}
    for optimizer in (first, second):
        helpers.upload(batch, device)
        optimizer.step()
    quiet.to(device)  # envdoctor: ignore[repeated-transfer]
    event.record()  # here: wrong-device-sync
    torch.cuda.synchronize()  # here: wrong-device-sync

late = torch.nn.Linear(4, 4)
adagrad = torch.optim.Adagrad(late.parameters())  # here: optimizer-before-move
late.to(device)
late(torch.randn(4, device=device)).sum().backward()
adagrad.step()
"""
HELPERS = """
def prepare(model, empty, device):
    model.to(device)
    empty.to_empty(device=device)

def upload(batch, device):
    return {name: value.to(device) for name, value in batch.items()}  # here: repeated-transfer
"""

LOOK_ALIKES = """
import os, subprocess, sys, time
print("torch" in sys.modules)
import numpy, torch
print(torch.cuda.is_initialized())
os.environ.update(CUDA_VISIBLE_DEVICES="0,1", CUDA_LAUNCH_BLOCKING="0")
device = torch.device("cuda:1")

class Timer:
    clock = time.time

generator, critic = torch.nn.LazyLinear(512), torch.nn.Linear(512, 1)
discarded = torch.optim.Adagrad(critic.parameters())
generator.to(device), critic.to(device)
generator(torch.zeros(1, 64, device=device))
optimizers = [torch.optim.Adam(model.parameters()) for model in (critic, generator)]
staging, array = torch.empty(64, 512), numpy.random.rand(64, 512).astype("f4")
shared, pool = torch.from_numpy(array), [torch.randn(32, 64) for _ in range(4)]
data = torch.utils.data.TensorDataset(torch.randn(640, 512), torch.ones(640, 128))
for epoch in range(2):
    began = time.time()
    for step, (real, mask) in enumerate(torch.utils.data.DataLoader(data, 64, shuffle=True)):
        array[step, 5] = epoch + 2
        inputs = staging.copy_(real).to(device) + shared.to(device)
        mask.to(device), torch.ones(64, 4).to(device)
        for noise in pool:
            critic(generator(noise.to(device))).sum().backward()
        for optimizer in optimizers:
            optimizer.step()
        on_the_host = [value.item() for value in inputs.cpu()[0]]
    torch.cuda.empty_cache()
    torch.save(critic, "critic.pt")
    critic.cpu().to(device)
    print(time.time() - began > 0, Timer().clock() > 0)
    torch.cuda.synchronize(device)
    began = time.perf_counter()
    critic(inputs)
    torch.cuda.synchronize(device)
    print(time.perf_counter() - began > 0)
critic.eval()
with torch.no_grad():
    scores = [critic(inputs) for _ in range(60)]
    losses = [critic(inputs).sum().item() for _ in range(60)]
torch.cuda.empty_cache()
os.environ["CUDA_VISIBLE_DEVICES"] = "1"
subprocess.run([sys.executable, "-c", "pass"])
"""

SLOW_AND_LEAKING = """
import time, torch
from logger import Meter

def get_batch():
    time.sleep(0.015)
    return torch.ones(256, 256).cuda()

def evaluate():
    model, meter = torch.nn.Linear(256, 256).cuda(), Meter()
    for _ in range(100):
        batch = get_batch()  # here: input-bound
        with torch.no_grad():
            meter.update(model(batch))

evaluate()
"""
LOGGER = """
class Meter:
    def __init__(self):
        self.seen = {"outputs": []}

    def update(self, outputs):
        self.seen["outputs"].append(outputs)  # here: memory-growth
"""

DRIFTING = """
import time, torch
model, history, total = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU()), [], 0
for step in range(150):
    loss = model(torch.ones(256, 256)).mean()
    loss += 1
    total += loss  # here: memory-growth
    history.append(step)
    time.sleep(len(history) / 4000)  # here: step-drift
"""

RANKS = """
import time, torch, torch.distributed as dist

class Samples(torch.utils.data.Dataset):
    network = torch.nn.Linear(16, 16).requires_grad_(False)
    def __len__(self):
        return 320
    def __getitem__(self, index):
        return self.network(torch.randn(16))

dist.init_process_group("gloo")
layers = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.BatchNorm1d(16))
model = torch.nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in torch.utils.data.DataLoader(Samples(), 8, num_workers=1):
    if dist.get_rank() == 1:
        time.sleep(0.05)  # here: straggler
    model(batch).sum().backward()
    optimizer.step()
dist.destroy_process_group()
"""

WAITING = """
import time, torch

def never_called():
    began = time.time()
    model(torch.ones(1024, device="cuda"))
    return time.time() - began

def report(scores):
    return [score.item() for score in scores]  # here: frequent-sync

model = torch.nn.Linear(1024, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = [torch.randn(4096, 1024) for _ in range(6)]
for step in range(24):
    scores = model(batches[step % 6].cuda())  # here: pageable-upload
    scores.sum().backward()
    optimizer.step()
    report(scores[:40])
    for score in scores[:30]:
        if score:  # here: frequent-sync
            pass
    scratch = [torch.empty(1 << 22, device="cuda") for _ in range(40)]
    del scratch
    torch.cuda.empty_cache()  # here: frequent-sync

began = time.perf_counter()
model(torch.ones(8, 1024, device="cuda"))
print(time.perf_counter() - began)  # here: unsynced-timing

model.eval()
total = 0
while True:
    total += model(torch.empty(8192, 1024, device="cuda")).mean()  # here: memory-growth
"""

RECOMPILING = """
import torch
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

@torch.compile(backend="eager", dynamic=False)  # here: recompiles
def loss_of(batch):
    return model(batch).sum()

@torch.compile(backend="eager")
def settles(batch):
    return batch * 2

for rows in range(2, 16):
    loss_of(settles(torch.ones(rows, 8))).backward()
    optimizer.step()
"""

ON_THE_CPU = """
import time, torch
print(torch.cuda.is_available())

class Slow(torch.nn.Linear):
    def forward(self, x):
        time.sleep(0.03)
        return super().forward(x)

model = Slow(128, 128)
for _ in range(20):
    model(torch.ones(128))  # here: gpu-unused
"""

STUCK = """
import os, signal, threading, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.Linear(4, 4)
for step in range(20):
    model(torch.ones(4))
dist.barrier()
if dist.get_rank() == 1:
    threading.Timer(6, os.kill, (int(os.environ["DOCTOR"]), signal.SIGTERM)).start()
    time.sleep(600)  # here: stalled
dist.barrier()
"""

TWO_DEVICES = """
import sys, torch
from torch import nn

class Net(nn.Module):
    def __init__(self, case):
        super().__init__()
        self.body = nn.Linear(8, 8)
        self.heads = [nn.Linear(8, 8)] if case == "list" else nn.ModuleList([nn.Linear(8, 8)])
        self.mask = torch.ones(8) if case == "attribute" else 1

    def forward(self, x):
        return self.heads[0](self.body(x) * self.mask)

def train(case):
    model = Net(case) if case == "model" else Net(case).cuda()
    if case == "layer":
        model.heads[0].cpu()
    batch = {"x": torch.ones(4, 8, device="cpu" if case == "input" else "cuda"), "y": torch.ones(4, 8)}
    scale = torch.tensor(2.0)
    return scale * nn.functional.mse_loss(model(batch["x"]), batch["y"])
"""

UNNOTICED = """
import copy, inspect, os, pickle, sys, time
from time import perf_counter
builtins_before = [time.time, perf_counter, sys.exit, os.putenv, os.system]
import torch
from torch._dynamo.utils import counters

device = "cuda" if torch.cuda.is_available() else "cpu"
METHODS = ["to", "cuda", "cpu", "copy_", "item", "tolist", "__bool__", "__float__", "__int__"]
FUNCTIONS = [
    torch.cuda.is_available, torch.cuda.device_count, torch.cuda.synchronize, torch.cuda.empty_cache,
    torch.cuda.Event.record, torch.nn.Module.to, torch.nn.Module.__call__, torch.optim.Optimizer.__init__,
    torch.utils.data.DataLoader.__init__, torch.autograd.backward, torch.distributed.all_reduce,
    torch.autocast.__enter__,
]
seen = []

class Logged(torch.Tensor):
    HANDLED = {torch.Tensor.to: "to", torch.Tensor.item: "item"}
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        seen.append(cls.HANDLED.get(function, function.__name__))
        return super().__torch_function__(function, types, args, kwargs)

class Mode(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        seen.append(function.__name__)
        return function(*args, **(kwargs or {}))

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)
    def forward(self, x):
        return self.layer(x.to(torch.float32))
    def parameters(self, recurse=True):
        seen.append("parameters")
        return super().parameters(recurse)

def look(tensor):
    kept = [*builtins_before, *FUNCTIONS, *(getattr(torch.Tensor, name) for name in METHODS)]
    print(all(a is b for a, b in zip(pickle.loads(pickle.dumps(kept)), kept)), copy.deepcopy(kept) == kept)
    print(builtins_before == [time.time, time.perf_counter, sys.exit, os.putenv, os.system])
    print([getattr(torch.Tensor, name) is getattr(torch._C.TensorBase, name) for name in METHODS])
    print(torch.cuda.empty_cache is torch.cuda.memory.empty_cache, sys.excepthook is sys.__excepthook__)
    print([(f.__qualname__, str(inspect.signature(f)), len(inspect.getsource(f))) for f in FUNCTIONS])
    for _ in range(3):
        bound = tensor.to
        print(inspect.isbuiltin(bound), bound.__self__ is tensor, bound == tensor.to, bound.__name__)
        print(pickle.loads(pickle.dumps(bound))(torch.half).dtype, copy.deepcopy(bound)(torch.half).dtype)
    print(sys.getprofile(), sys.gettrace())

def train(model, steps, **config):
    config = locals()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    hoard = []
    for _ in range(steps):
        loss = model(torch.randn(4, 8).to(device)).sum()
        loss.backward()
        optimizer.step()
        float(loss)
        hoard.append(bytearray(b"x" * 2**22))
    print(sorted(config))

net = Net().to(device)
train(net, 5)
look(torch.ones(2))
logged = torch.ones(1).as_subclass(Logged)
with Mode():
    for _ in range(3):
        logged.to(device).item(), torch.ones(256).to(device).tolist(), Net()(torch.ones(8))
print(seen)

def scripted(x):
    with torch.autocast("cpu"):
        y = x.to(torch.float32).cpu()
    torch.autograd.backward([y.sum()])
    return y.sum().item()

print(torch.jit.script(scripted).code, torch.jit.script(Net()).code)
print(torch.jit.trace(Net(), torch.ones(2, 8)).code, torch.fx.symbolic_trace(Net()).code)
print(torch.export.export(Net(), (torch.ones(3, 8),), dynamic_shapes=[{0: torch.export.Dim("n")}]).graph_module.code)

def whole(x):
    with torch.autocast("cpu", enabled=False):
        y = torch.Tensor.to(x, torch.half).to(device).cpu()
    return torch.Tensor.copy_(torch.empty(2), y) * (2 if torch.cuda.is_available() else 1)

def broken(x):
    torch.cuda.empty_cache()
    began = time.time()
    y = x.to(print(end="") or device)
    return y + y.sum().item() * 0 + (time.time() - began > 9e9)

whole, broken = torch.compile(whole, backend="eager", fullgraph=True), torch.compile(broken, backend="eager")
model = torch.compile(net, backend="aot_eager", fullgraph=True)
nested = torch.compile(lambda x: model(x) + 1, backend="eager", fullgraph=True)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(66):
    whole(torch.ones(2)), broken(torch.zeros(2))
    x = torch.ones(4, 8).to(device)
    (model(x) + nested(x)).sum().backward()
    optimizer.step()
print(dict(counters["stats"]), sum(counters["graph_break"].values()))
look(torch.ones(2))
for shape in (8, 3):
    torch.nn.Sequential(torch.nn.Linear(8, 5))(torch.randn(3, shape).to("cpu"))
"""

TRAINER = """
import time, torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

class Texts(torch.utils.data.Dataset):
    def __len__(self):
        return 160
    def __getitem__(self, index):
        time.sleep(0.015)
        return {"input_ids": torch.randint(99, (8,)), "labels": index % 2}

sizes = dict(vocab_size=99, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
options = TrainingArguments("out", num_train_epochs=1, gradient_accumulation_steps=2, report_to=[], use_cpu=True)
trainer = Trainer(BertForSequenceClassification(BertConfig(**sizes)), options, train_dataset=Texts())
trainer.train()  # here: input-bound
"""

LIGHTNING = """
import time, lightning, torch

class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 120
    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.randn(16)

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(16, 1)
    def training_step(self, batch):
        return self.layer(batch).sum()
    def validation_step(self, batch):
        self.log("loss", self.layer(batch).sum())
    def configure_optimizers(self):
        return torch.optim.Adagrad(self.parameters())

training = torch.utils.data.DataLoader(Samples(), 8)  # here: input-bound
validation = torch.utils.data.DataLoader(torch.randn(32, 16), 8)
lightning.Trainer(max_epochs=2, devices=1, logger=False).fit(Model(), training, validation)
"""

SACRED = """
import time, torch
from sacred import Experiment
from sacred.utils import apply_backspaces_and_linefeeds
experiment = Experiment("drift", save_git_info=False)
experiment.captured_out_filter = apply_backspaces_and_linefeeds  # here: captured-output

@experiment.main
def train():
    model = torch.nn.Linear(8, 8)
    for step in range(1500):
        model(torch.randn(8))
        time.sleep(0.001)
        print(step, "." * 1000)

experiment.run(options={"--beat-interval": "0.2", "--capture": "sys"})
"""
