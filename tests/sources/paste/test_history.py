"""A name that the installed release lacks says which side has to move."""

import pytest

from tests.sources.paste.samples import causes, explained

SITE = "/env/lib/python3.11/site-packages"
NO_RMS_NORM = "AttributeError: module 'torch.nn' has no attribute 'RMSNorm'"


def raised(path, error):
    return f'Traceback (most recent call last):\n  File "{path}", line 8, in <module>\n{error}\n'


@pytest.mark.parametrize(
    ("text", "title", "first_fix"),
    [
        (f"PyTorch version: 2.1.0+cu121\n{NO_RMS_NORM}", "torch 2.4 or later", "torch==2.4.0+cu121"),
        ("ImportError: cannot import name 'GradScaler' from 'torch.amp'", "torch 2.3 or later", "torch=="),
        (
            raised(f"{SITE}/diarizer/io.py", "AttributeError: module 'torchaudio' has no attribute 'AudioMetaData'"),
            "torchaudio before 2.9",
            "torch==2.8.0 torchvision==0.23.0 torchaudio==2.8.0",
        ),
        (
            raised(f"{SITE}/deepspeed/utils.py", "ModuleNotFoundError: No module named 'torch._six'"),
            "torch before 2.0",
            "install --upgrade deepspeed",
        ),
        (
            raised("train.py", "ModuleNotFoundError: No module named 'torchvision.transforms.functional_tensor'"),
            "torchvision before 0.17",
            "write torchvision.transforms._functional_tensor",
        ),
    ],
    ids=["too old", "no version", "lately removed", "long removed", "renamed"],
)
def test_the_release_and_the_side_to_move(text, title, first_fix):
    (finding,) = explained(text).findings
    assert (finding.id, finding.title) == ("torch-api", f"The code needs {title}")
    assert first_fix in " ".join([finding.fixes[0].title, *finding.fixes[0].commands])


@pytest.mark.parametrize(
    "text",
    [
        f"PyTorch version: 2.9.1+cu128\n{NO_RMS_NORM}",
        "AttributeError: module 'torch' has no attribute 'tensor'",
        "AttributeError: module 'torch' has no attribute 'tenser'",
        "AttributeError: partially initialized module 'torch' has no attribute 'compile'",
        raised(f"{SITE}/torch/nn/__init__.py", NO_RMS_NORM),
    ],
    ids=["this release has it", "all have it", "none has it", "half imported", "torch's own code"],
)
def test_no_release_is_blamed(text):
    assert "torch-api" not in causes(explained(text))
