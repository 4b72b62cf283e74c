"""The first fix of a reply solves the ticket, for the Python that ran, and breaks nothing."""

import pytest

from tests.sources.paste.library_replies import LIBRARY_REPLIES
from tests.sources.paste.replies import NO_CUDA, REPLIES, traceback
from tests.sources.paste.requested_replies import REQUESTS
from tests.sources.paste.samples import NO_IMAGE, collect_env, explained


@pytest.mark.parametrize("row", REPLIES + LIBRARY_REPLIES + REQUESTS, ids=lambda row: row.name)
def test_the_first_fix_helps_and_does_no_harm(row):
    result = explained(row.text)
    finding = result.findings[0]
    fix = finding.fixes[0]
    assert (finding.id, finding.package, finding.guess) == (row.rule, row.package, row.guess)
    assert row.says in "\n".join([fix.title, *fix.commands, fix.note or ""])
    assert row.avoid not in "\n".join(fix.commands)
    assert (result.verdict == "unknown") == row.guess


@pytest.mark.parametrize(
    ("site", "python"),
    [
        ("/srv/app/.venv/lib/python3.11/site-packages", "/srv/app/.venv/bin/python"),
        ("/usr/local/lib/python3.10/dist-packages", "python3.10"),
        ("/home/alice/.local/lib/python3.8/site-packages", "python3.8"),
        ("/home/alice/miniconda3/envs/ml/lib/python3.12/site-packages", "~/miniconda3/envs/ml/bin/python"),
        ("/tmp/pip-build-env-a1/overlay/lib/python3.11/site-packages", "python"),
        (r"D:\app\venv\lib\site-packages", r"D:\app\venv\Scripts\python.exe"),
        (r"D:\\anaconda3\\envs\\ml\\Lib\\site-packages", r"D:\anaconda3\envs\ml\python.exe"),
        (r"C:\Users\alice\Python311\Lib\site-packages", r'& "${HOME}\Python311\python.exe"'),
    ],
)
def test_a_command_names_the_python_that_ran_even_when_redacted(site, python):
    result = explained(traceback("torch/cuda/__init__.py", site=site) + NO_CUDA, redact=True)
    assert all(command.startswith(f"{python} -m pip ") for command in result.findings[0].fixes[0].commands)
    assert "alice" not in result.to_json()


def test_an_unexplained_error_asks_about_the_gpu_package_that_raised_it():
    step = explained(traceback("./serve.py", "vllm/engine.py") + "ValueError: no such thing").next_step
    assert step.package == "vllm" and "package-version" in step.candidates
    assert step.command == "envdoctor check vllm --format markdown --python /srv/app/.venv/bin/python"


def test_the_programs_own_error_is_not_put_on_a_package_that_called_it():
    result = explained(traceback("torch/nn/modules/module.py", "./model.py") + "KeyError: 'image'")
    assert (result.findings, result.next_step.package) == ([], None)


@pytest.mark.parametrize(
    "error",
    [
        "RuntimeError: int8 attention requires an SM100a/B200 GPU",
        "ValueError: this kernel supports SM90 and SM100 (B200 / B300) GPUs, got compute capability 8.6",
        "RuntimeError: This backend requires torch.mps, which this system lacks.",
        "ImportError: Please install torch and packer to save a checkpoint.",
        "RuntimeError: autocast requires CUDA with native bfloat16 support and torch>=1.13",
        "torch: 2.6.0\nRuntimeError: Export requires PyTorch 2.2 or higher, and a driver.",
        "torch: 2.5.1\nImportError: torch is not installed",
        "ImportError: Please upgrade onnxruntime.",
        "RuntimeError: Please install cuda-toolkit first",
        "RuntimeError: The wheel has no libnccl. Reinstall the wheel.",
        "ValueError: Sparse attention requires a GPU block size of 64",
        "ValueError: The linker requires Compute Capability to be specified",
        traceback("flashinfer/jit.py") + "RuntimeError: The sources are absent. Install FlashInfer from its checkout.",
    ],
)
def test_what_an_error_only_mentions_is_not_installed_or_replaced(error):
    assert explained(error).findings == []


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("UserWarning: Integer division of tensors using div or / is deprecated", "package-version"),
        (traceback("torch/__init__.py") + "OSError: no libfoo\nImportError: torch not found", "torch-missing"),
        ('could not select device driver "amd" with capabilities: [[gpu]]', "container-no-gpu"),
        (
            "Could not load any common_ops library!\nImportError: libnuma.so.1: cannot open shared object",
            "extension-abi",
        ),
    ],
)
def test_a_like_wording_with_another_meaning_does_not_raise_the_rule(text, rule):
    assert rule not in [finding.id for finding in explained(text).findings]


@pytest.mark.parametrize("line", ["Error: it does not support NVIDIA B200", "Error: requires sm_90, but found B200"])
def test_a_gpu_that_an_error_found_is_the_machines(line):
    assert explained(line).facts.gpus[0].capability == "10.0"


def test_a_condition_is_shown_before_the_commands_that_it_guards():
    result = explained("RuntimeError: 0 active drivers ([]). There should only be one.")
    assert result.findings[0].fixes[0].conditional
    for shown in (str(result), result.to_markdown()):
        assert shown.index("Do this only if") < shown.index("pip uninstall")


def test_a_launchers_error_gives_way_to_the_first_cause():
    text = "ChildFailedError: train.py FAILED\n[rank1]: EOFError: Ran out\n[rank0]: KeyError: 'image'\n"
    assert explained(text).next_step.error == "KeyError: 'image' (line 3)"


def test_both_editions_in_a_list_are_no_alarm():
    dump = collect_env(more="[pip3] onnxruntime==1.23.0\n[pip3] onnxruntime-gpu==1.23.0\n")
    assert explained(dump).verdict == "ok"


def test_a_guess_is_shown_in_full_and_says_that_it_is_one():
    shown = str(explained("ModuleNotFoundError: No module named 'helpers'"))
    assert "does not prove a cause" in shown and shown.index("requirements.txt") < shown.index("envdoctor check")


@pytest.mark.parametrize("sign", ["Use DirectML instead", "I don't have an NVIDIA GPU", "Apple M-series", "OS: Mac"])
def test_a_machine_without_cuda_is_not_given_a_cuda_build(sign):
    result = explained(f"No supported Nvidia GPU found\n{sign}\n")
    assert "whl/cu" not in result.to_json()


def test_a_warning_that_torch_gives_wrongly_is_not_put_on_an_extension():
    warning = "Tesla T4 with CUDA capability sm_75 is not compatible with the current PyTorch installation.\n"
    supported = "The current PyTorch install supports CUDA capabilities sm_37 sm_50 sm_60 sm_70.\n"
    assert "extension-abi" not in [finding.id for finding in explained(warning + supported).findings]


@pytest.mark.parametrize(
    "text",
    [
        "-bash: If: command not found",
        "AssertionError: the warm-up failed\nKilled\n",
        "Using device: cpu\nKeyError: 'image'",
        "Using CPU offload for the optimizer",
        "OS: Windows 11\nLoading the model\nKeyError: 'image'\nPress any key to continue . . .",
        "Downloading fire-0.5.0.tar.gz\nSuccessfully installed fire-0.5.0\nKeyError: 'image'",
        "ImportError: cannot import name 'is_cuda' from 'helpers.devices' (/srv/helpers/devices.py)",
        "fatal: not a git repository (or any of the parent directories): .git",
        "Collecting git+https://example.org/a.git\nerror: subprocess-exited-with-error",
    ],
)
def test_what_only_looks_like_a_cause_gets_no_guess(text):
    assert explained(text).findings == []


def test_a_command_typed_in_the_home_folder_is_not_taken_for_a_name():
    text = "C:\\Users\\alice>pip install pillow\nERROR: Failed building wheel for pillow\n"
    result = explained(text, redact=True)
    assert "pillow probably has no wheel" in result.findings[0].title and "alice" not in result.to_json()


def test_what_other_packages_would_like_is_not_what_an_error_asks_for():
    text = "ERROR: pip's dependency resolver does not currently take into account all the packages.\n"
    result = explained(text + "sphinx 5.0.2 requires docutils<0.19, but you have docutils 0.19 which is incompatible.")
    assert result.findings[0].title == "sphinx asks for docutils<0.19"


def test_a_build_that_is_known_to_lack_the_gpu_is_replaced_with_no_condition():
    fix = explained("GPU: Tesla P40\nPyTorch: 2.9.1+cu128\n" + NO_IMAGE).findings[0].fixes[0]
    assert fix.install and "only if" not in fix.note


def test_an_error_that_asks_for_visual_studio_is_from_windows():
    assert explained("error: Microsoft Visual C++ 14.0 or greater is required.").facts.machine.os == "windows"


def test_a_build_is_named_by_the_folder_that_pip_unpacked_it_in():
    text = f'File "/tmp/pip-install-a1/voice-kit_{"0" * 32}/setup.py", line 9, in <module>\nKeyError: 1'
    assert explained(text).facts.paste.building == "voice-kit"


def test_the_command_that_an_error_asks_for_is_only_quoted():
    fix = explained("ImportError: The fork is missing. Run `pip install stranger`").findings[0].fixes[0]
    assert fix.title.endswith("pip install stranger") and fix.commands == []


def test_a_name_from_a_ticket_does_not_pass_for_an_option_of_pip():
    ticket = explained("ImportError: Please install peft>=0.9").to_json()
    result = explained(ticket.replace('"peft"', '"--index-url=https://example.org/"'))
    assert result.facts.paste.asked_for.startswith("--index-url")
    assert [fix for finding in result.findings for fix in finding.fixes] == []
