import json
import struct
import subprocess

import pytest

from probes.channel import Refusal
from probes.models import Model
from probes.reference_models import MODELS
from tests import lab

pytestmark = pytest.mark.torch

REAL = """
import json, torch, torchvision, transformers
with torch.device("meta"):
    models = {"densenet121": torchvision.models.densenet121(), "resnet152": torchvision.models.resnet152(),
              "bert-base": transformers.BertModel(transformers.BertConfig())}
print(json.dumps({name: [[key, list(t.shape), str(t.dtype)[6:], key not in dict(model.named_parameters())]
                         for key, t in model.state_dict().items()] for name, model in models.items()}))
"""


def test_the_reference_models_have_the_tensors_of_the_real_ones(cuda_python):
    real = json.loads(subprocess.check_output([cuda_python, "-c", REAL], env=lab.environment()))
    assert {
        name: [[t.name, list(t.shape), t.dtype, t.buffer] for t in tensors()] for name, tensors in MODELS.items()
    } == real


@pytest.mark.parametrize(
    ("text", "size"), [("2GB", 2 * 10**9), ("1.5 GiB", 3 << 29), ("500m", 5 * 10**8), ("densenet121", 32_250_984)]
)
def test_sizes(text, size):
    assert Model(text).bytes == size


def safetensors(folder, header):
    text = json.dumps(header).encode()
    (folder / "m.safetensors").write_bytes(struct.pack("<Q", len(text)) + text)
    return str(folder / "m.safetensors")


def test_only_the_header_of_a_safetensors_file_is_read(tmp_path):
    header = {
        "__metadata__": {"format": "pt"},
        "a.b": {"dtype": "BF16", "shape": [10, 3], "data_offsets": [0, 60]},
        "a": {"dtype": "F8_E4M3", "shape": [7], "data_offsets": [60, 67]},
    }
    model = Model(safetensors(tmp_path, header))
    assert (model.name, model.bytes) == ("m.safetensors", 67)


@pytest.mark.parametrize("header", [[], {"a": 1}, {"a": {"dtype": "F32", "shape": [10**9], "data_offsets": [0, 4]}}])
def test_a_broken_header_is_refused(tmp_path, header):
    with pytest.raises(Refusal, match="not a safetensors file"):
        Model(safetensors(tmp_path, header))


def test_a_git_lfs_pointer_is_refused(tmp_path):
    (tmp_path / "m.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(Refusal, match="Git LFS"):
        Model(str(tmp_path / "m.safetensors"))
