"""Training programs as people write them. `# here: ID` marks each line that must get a finding."""

MISTAKES = """
import os, time
from time import perf_counter as now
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
for _ in range(3):
    began = now()
    model(again)
    print(now() - began > 0)  # here: unsynced-timing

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
import os, pickle, subprocess, sys, time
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
optimizers = [torch.optim.Adam(each.parameters()) for each in (critic, generator)]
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
    torch.save(critic, "critic.pt")
    critic.cpu().to(device)
    print(time.time() - began > 0, Timer().clock() > 0)
    torch.cuda.synchronize(device)
    began = time.perf_counter()
    critic(inputs)
    torch.cuda.synchronize(device)
    print(time.perf_counter() - began > 0)
pickle.dumps([time.time, torch.Tensor.to, torch.cuda.synchronize, optimizers[0].defaults])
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

COMPILED = """
import torch
from torch._dynamo.utils import counters

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)
    def forward(self, x):
        return self.layer(x.to(torch.float32)).cpu() * (2 if torch.cuda.is_available() else 1)

model = torch.compile(Net(), backend="eager", fullgraph=True)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(20):
    model(torch.randn(4, 8)).sum().backward()
    optimizer.step()
print(dict(counters["stats"]), len(counters["graph_break"]))
print(torch.fx.symbolic_trace(torch.nn.Sequential(torch.nn.ReLU())).code)
torch.jit.script(torch.nn.Linear(8, 8))(torch.randn(8))
torch.nn.Sequential(torch.nn.Linear(5, 5))(torch.randn(3, 3).to("cpu"))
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
