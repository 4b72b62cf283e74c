"""Pastes in the shapes that people file, each with what its first fix must do, and must not."""

from typing import NamedTuple

from tests.sources.paste.samples import NO_IMAGE, OOM, collect_env

VENV = "/srv/app/.venv/lib/python3.11/site-packages"
PORTABLE = r"D:\ComfyUI\python_embeded\Lib\site-packages"
NO_CUDA = "AssertionError: Torch not compiled with CUDA enabled\n"
NO_MPS = "AttributeError: 'Arguments' object has no attribute 'use_mps_device'"
OLD_DRIVER = "RuntimeError: CUDA driver version is insufficient for CUDA runtime version"
C10 = "undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs\n"


class Reply(NamedTuple):
    """The first finding for a `text` is of this `rule`. Its first fix `says` something, and its commands `avoid` it."""

    name: str
    text: str
    rule: str
    says: str
    avoid: str = "torch=="
    package: str | None = None
    guess: bool = False


def traceback(*files, site=VENV):
    """Returns frames for these installed files. A name that starts with ./ is the program's own."""
    paths = [file if file.startswith("./") else f"{site}/{file}" for file in files]
    return "Traceback (most recent call last):\n" + "".join(f'  File "{path}", line 7, in run\n' for path in paths)


def not_found(requirement, versions):
    return f"ERROR: Could not find a version that satisfies the requirement {requirement} (from versions: {versions})\n"


REPLIES = [
    Reply(
        "an unknown release is left open",
        text=traceback("torch/cuda/__init__.py", site=PORTABLE) + NO_CUDA,
        rule="torch-cpu-build",
        says=r"D:\ComfyUI\python_embeded\python.exe -s -m pip install torch torchvision torchaudio --index-url",
    ),
    Reply(
        "a known release stays, with its companions",
        text="OS: Windows 11\ntorch 2.5.1+cpu\n" + NO_CUDA,
        rule="torch-cpu-build",
        says="torch==2.5.1+cu121 torchvision==0.20.1+cu121 torchaudio==2.5.1+cu121",
        avoid="whl/cpu",
    ),
    Reply(
        "the last of several banners",
        text="Python-3.9.1 torch-2.4.1+cu121 CUDA:0 (NVIDIA L4, 22478MiB)\nPython-3.11.4 torch-2.6.0+cpu CPU\n",
        rule="torch-cpu-build",
        says="torch==2.6.0+cu12",
        avoid="2.4.1",
    ),
    Reply(
        "an untagged build on Windows",
        text="OS: Windows 10\ntorch  2.3.1\nCUDA available: False\n",
        rule="torch-cpu-build",
        says="torch==2.3.1+cu121",
        avoid="whl/cpu",
        guess=True,
    ),
    Reply(
        "a launcher that finds no GPU",
        text="C:\\webui>webui.bat\nRuntimeError: Torch is not able to use GPU\n",
        rule="torch-cpu-build",
        says="whl/cu128",
        guess=True,
    ),
    Reply(
        "the same on a Radeon",
        text="GPU: RX 7900 XT\nOS: Ubuntu 24.04\nCUDA available: False\n",
        rule="torch-wrong-backend",
        says="whl/rocm",
        avoid="whl/cu1",
        guess=True,
    ),
    Reply("a Mac asked for CUDA", text="MacBook Air\n" + NO_CUDA, rule="no-gpu", says='"mps"', avoid="pip"),
    Reply(
        "an Arc asked for CUDA",
        text="GPU: Intel Arc A770\nOS: Windows 11\n" + NO_CUDA,
        rule="torch-wrong-backend",
        says="whl/xpu",
        avoid="whl/cu1",
    ),
    Reply(
        "a pin that this Python has no wheel of",
        text="Could not find a version that satisfies the requirement torch==2.1.2 (from versions: 2.2.0, 2.2.1, 2.3.0)",
        rule="python-unsupported",
        says="--python 3.11",
    ),
    Reply(
        "a pin that only lacks its index",
        text="Python 3.10.6\nERROR: No matching distribution found for torch==2.0.1+cu118",
        rule="torch-missing",
        says="--index-url https://download.pytorch.org/whl/cu118",
        avoid="torch==2.1",
    ),
    Reply(
        "a build for want of a wheel",
        text="Python 3.14.0\nERROR: Failed building wheel for sentencepiece",
        rule="python-unsupported",
        says="--python 3.12",
        guess=True,
    ),
    Reply(
        "a companion on a Jetson of unknown torch",
        text="Jetson AGX Orin\nRuntimeError: operator torchvision::nms does not exist",
        rule="companion-mismatch",
        says="built for Jetson",
        avoid="pip",
        package="torchvision",
    ),
    Reply(
        "a library names its package",
        text=f"torch==2.5.1\nImportError: {VENV}/flash_attn_2_cuda.cpython-311-x86_64-linux-gnu.so: {C10}",
        rule="extension-abi",
        says="cu12torch2.5cxx11abiFALSE-cp311",
        package="flash-attn",
    ),
    Reply(
        "the frames name it, behind torch's loader",
        text=traceback("./run.py", "torch_scatter/__init__.py", "torch/_ops.py")
        + "OSError: libcusparse.so.11: cannot open shared object file",
        rule="extension-abi",
        says="--no-binary torch-scatter",
        package="torch-scatter",
    ),
    Reply(
        "a server for another CUDA major",
        text="torch 2.11.0+cu128\n"
        + traceback("vllm/platforms/cuda.py")
        + "ImportError: libcudart.so.13: cannot open shared",
        rule="extension-abi",
        says="torch==2.11.0",
        avoid="whl/cu128",
        package="vllm",
    ),
    Reply(
        "a package's own kernels",
        text="GPU: RTX 5090\n" + traceback("mmcv/ops/nms.py") + NO_IMAGE,
        rule="extension-abi",
        says="TORCH_CUDA_ARCH_LIST=12.0",
        package="mmcv",
    ),
    Reply(
        "but not where torch lacks the GPU too",
        text="GPU: RTX 5090\ntorch 2.5.1+cu124\n" + traceback("mmcv/ops/nms.py") + NO_IMAGE,
        rule="gpu-too-new",
        says="+cu128",
        avoid="cu124",
    ),
    Reply("an unseen GPU gets no command", text=NO_IMAGE, rule="gpu-too-new", says="cu126", avoid="pip", guess=True),
    Reply(
        "a recent GPU and a crash",
        text="GPU: RTX 5070\nProcessExitedException: process 0 terminated with exit code 3221225477",
        rule="gpu-too-new",
        says="whl/cu128",
        guess=True,
    ),
    Reply(
        "a compiled part that is not there",
        text=traceback("mmcv/utils/ext_loader.py") + "ModuleNotFoundError: No module named 'mmcv._ext'",
        rule="extension-abi",
        says="-m mim install",
        package="mmcv",
    ),
    Reply(
        "a well-known module",
        text=traceback("./run.py", "gradio/app.py") + "ModuleNotFoundError: No module named 'cv2'",
        rule="package-missing",
        says="/srv/app/.venv/bin/python -m pip install opencv-python",
        package="opencv-python",
    ),
    Reply(
        "an unknown module is not fetched from PyPI",
        text=traceback("./run.py") + "ModuleNotFoundError: No module named 'helpers'",
        rule="package-missing",
        says="-r requirements.txt",
        avoid="helpers",
        guess=True,
    ),
    Reply(
        "nor is a project's extension",
        text=traceback("./run.py") + "ModuleNotFoundError: No module named 'simple_knn'",
        rule="package-missing",
        says="--no-build-isolation -e .",
        avoid="simple",
        guess=True,
    ),
    Reply(
        "a package that is not for this system",
        text="OS: macOS 15\nModuleNotFoundError: No module named 'triton'",
        rule="package-unsupported",
        says="Do without triton",
        avoid="pip",
        package="triton",
    ),
    Reply(
        "two packages out of step",
        text=traceback("./run.py", "peft/model.py") + "ModuleNotFoundError: No module named 'transformers.layers'",
        rule="package-version",
        says="install --upgrade peft transformers",
        guess=True,
    ),
    Reply(
        "a system library",
        text=traceback("cv2/__init__.py") + "ImportError: libGL.so.1: cannot open shared object file",
        rule="system-lib",
        says="apt install libgl1",
    ),
    Reply(
        "cuDNN under whisper never overwrites torch's",
        text="whisperx a.wav\nCould not load library libcudnn_ops_infer.so.8. Error: libcudnn_ops_infer.so.8: cannot open",
        rule="package-lib-missing",
        says="pip install ctranslate2==4.",
        avoid="nvidia-cudnn",
        package="ctranslate2",
    ),
    Reply(
        "the toolkit for the GPU that nvcc does not know",
        text="torch 2.7.1+cu128\nnvcc fatal : Unsupported gpu architecture 'compute_120'",
        rule="toolkit-mismatch",
        says="cuda-toolkit-12-8",
    ),
    Reply(
        "a toolkit for conda",
        text="torch 2.4.0+cu121\n"
        + traceback("torch/utils/cpp_extension.py", site="/opt/miniconda3/envs/ml/lib/python3.10/site-packages")
        + "OSError: CUDA_HOME environment variable is not set.",
        rule="toolkit-missing",
        says="nvidia/label/cuda-12.1.0 cuda-toolkit\nexport CUDA_HOME=/opt/miniconda3/envs/ml",
    ),
    Reply(
        "PTX needs a driver, and no other torch",
        text=collect_env("2.9.0+cu128", "12.8", driver="550.54.15")
        + "the provided PTX was compiled with an unsupported toolchain",
        rule="driver-too-old",
        says="driver 570 or later",
    ),
    Reply(
        "memory in training",
        text="python train.py\n" + OOM.format("22.90"),
        rule="not-environment",
        says="gradient accumulation",
    ),
    Reply(
        "memory in a server",
        text="vllm serve big\n" + OOM.format("22.90"),
        rule="not-environment",
        says="--max-model-len",
    ),
    Reply(
        "memory for the weights",
        text='File "modeling.py", line 9, in set_module_tensor_to_device\n' + OOM.format("22.90"),
        rule="not-environment",
        says="The weights themselves do not fit",
    ),
    Reply(
        "the first rank's error, under torchrun's",
        text="[rank1]: RuntimeError: Connection closed by peer\n"
        + traceback("./train.py")
        + "ModuleNotFoundError: No module named 'einops'\ntorch.distributed.elastic.ChildFailedError: \ntrain.py FAILED",
        rule="package-missing",
        says="pip install einops",
        package="einops",
    ),
    Reply(
        "a warning is not the failure",
        text="xFormers can't load C++/CUDA extensions.\nRuntimeError: mat1 and mat2 shapes cannot be multiplied",
        rule="not-environment",
        says="your own code",
    ),
    Reply(
        "no driver in sight",
        text="RuntimeError: Found no NVIDIA driver on your system.",
        rule="driver-missing",
        says="nvidia-smi",
        avoid="apt",
        guess=True,
    ),
    Reply(
        "no GPU on Linux",
        text="OS: Linux\nCUDA available: False",
        rule="driver-missing",
        says="older than torch.version.cuda",
        avoid="apt",
        guess=True,
    ),
    Reply(
        "no GPU in a container",
        text="docker run app\nOS: Linux\nCUDA available: False",
        rule="container-no-gpu",
        says="--gpus all",
        guess=True,
    ),
    Reply(
        "no GPU, though all else is sound",
        text=collect_env(available="False"),
        rule="driver-wedged",
        says="Reboot",
        guess=True,
    ),
    Reply(
        "no device, and no reason",
        text="RuntimeError: No CUDA GPUs are available",
        rule="driver-missing",
        says="unset CUDA_VISIBLE_DEVICES",
        avoid="apt",
        guess=True,
    ),
    Reply(
        "a well-known package that is not on PyPI",
        text="ERROR: No matching distribution found for pytorch3d",
        rule="package-missing",
        says="--no-build-isolation 'pytorch3d @ git+https://github.com/facebookresearch/pytorch3d.git'",
        package="pytorch3d",
    ),
    Reply(
        "any other that has no release",
        text="ERROR: No matching distribution found for frobnicator==1.2",
        rule="package-missing",
        says="--python 3.10",
        avoid="frobnicator",
        guess=True,
    ),
    Reply(
        "a wheel in place of a failed build",
        text="torch 2.5.1+cu124\nERROR: Failed building wheel for torch-scatter",
        rule="build-failed",
        says="data.pyg.org/whl/torch-2.5.0+cu124.html",
        package="torch-scatter",
        guess=True,
    ),
    Reply(
        "MIG with no instance",
        text="| 0 NVIDIA A100-SXM4-40GB On | 00000000:07:00.0 Off | On |\n"
        "| N/A 30C P0 50W / 400W | 0MiB / 40960MiB | N/A Default |\n| | | Enabled |\n| No MIG devices found |\n",
        rule="gpu-busy",
        says="-mig 0",
    ),
    Reply(
        "a folder of the project",
        text=traceback("./speaker/tools/train.py") + "ModuleNotFoundError: No module named 'speaker'",
        rule="package-missing",
        says="PYTHONPATH",
        avoid="pip",
        guess=True,
    ),
    Reply(
        "a package that is there, without a part",
        text="ModuleNotFoundError: No module named 'speaker.voices'",
        rule="package-missing",
        says="release of speaker",
        guess=True,
    ),
    Reply(
        "a part of Python",
        text="ModuleNotFoundError: No module named '_lzma'",
        rule="package-missing",
        says="complete Python",
        avoid="requirements",
    ),
    Reply(
        "an error that names a range",
        text="AssertionError: Please install mmdet>=2.10.0, <=2.11.0.",
        rule="package-version",
        says="'mmdet>=2.10.0,<=2.11.0'",
        guess=True,
    ),
    Reply(
        "an error that names a package",
        text="ImportError: T5Tokenizer requires the SentencePiece library",
        rule="package-missing",
        says="install sentencepiece",
        package="sentencepiece",
        guess=True,
    ),
    Reply(
        "a name that no index has",
        text="ERROR: No matching distribution found for frobnicator",
        rule="package-missing",
        says="Check the name",
        avoid="venv",
        guess=True,
    ),
    Reply(
        "a namespace is no package",
        text="ImportError: cannot import name 'builder' from 'google.protobuf'",
        rule="package-version",
        says="upgrade protobuf",
        avoid="google",
        guess=True,
    ),
    Reply(
        "torchvision from PyPI on Windows",
        text="OS: Windows 11\ntorch 2.5.1+cu124\ntorchvision 0.20.1\nNotImplementedError: no",
        rule="companion-mismatch",
        says="torchvision==0.20.1+cu124",
        package="torchvision",
        guess=True,
    ),
    Reply(
        "the name of PyPI's wheel for Windows",
        text="Downloading torch-2.3.1-cp39-cp39-win_amd64.whl",
        rule="torch-cpu-build",
        says="torch==2.3.1+cu121",
        avoid="whl/cpu",
        guess=True,
    ),
    Reply(
        "a caught error that names its package",
        text="Can't import SageAttention: DLL load failed while importing _fused",
        rule="extension-abi",
        says="Reinstall sageattention",
        package="sageattention",
    ),
    Reply(
        "a GPU that only an ancient release runs",
        text="GeForce GT 710\n" + NO_IMAGE,
        rule="gpu-too-old",
        says="the CPU",
        avoid="pip",
    ),
    Reply(
        "a range in any words",
        text="AssertionError: diffusers>=0.25.0 requirement not satisfied",
        rule="package-version",
        says="'diffusers>=0.25.0'",
        guess=True,
    ),
    Reply(
        "a package of two releases",
        text=traceback("PIL/ImageText.py") + "ImportError: cannot import name '_Ink' from 'PIL._typing'",
        rule="package-version",
        says="--force-reinstall --no-deps pillow",
        guess=True,
    ),
    Reply(
        "a frame as Colab links it",
        text=f"[{VENV}/mmcv/ops.py](https://localhost:8080/#) in run()\nImportError: libcudart.so.11.0: cannot open shared object file",
        rule="extension-abi",
        says="mim install",
        package="mmcv",
    ),
    Reply(
        "only the line that IPython points at",
        text="---> 20 from torch_sparse import SparseTensor\nOSError: libtorch_cuda_cu.so: cannot open shared object file",
        rule="extension-abi",
        says="torch-sparse",
        package="torch-sparse",
    ),
    Reply("a package's command", "zsh: command not found: yolo", "start-failed", "install ultralytics", guess=True),
    Reply("torch's command", "bash: torchrun: command not found", "start-failed", "-m torch.distributed", guess=True),
    Reply("no Python", "sh: 1: python: not found", "start-failed", "Install Python", guess=True),
    Reply("a system's program", "Command 'colmap' not found, but", "start-failed", "Install colmap", guess=True),
    Reply("a script elsewhere", "'setup.bat' is not recognized as an", "start-failed", "own folder", guess=True),
    Reply(
        "a stranger's command, in Chinese, is not installed by its name",
        text="'tune-cli' 不是内部或外部命令",
        rule="start-failed",
        says="Activate",
        avoid="tune-cli",
        guess=True,
    ),
    Reply(
        "the page file, in Chinese and without its number",
        text='页面文件太小。 Error loading "D:\\env\\lib\\site-packages\\torch\\lib\\cufft64_10.dll" or one of its dependencies.',
        rule="host-memory",
        says="page file",
        avoid="pip",
    ),
    Reply(
        "a pin that an index has only for other Pythons",
        text="Could not find a version that satisfies the requirement torch==2.5.1 (from versions: 2.6.0+cu124)",
        rule="python-unsupported",
        says="--python 3.12",
    ),
    Reply("a program that chose the CPU", "Using device: cpu", "torch-cpu-build", "whl/cu128", guess=True),
    Reply(
        "an older Radeon on Windows",
        text="OS: Windows 10\nPython: 3.10.6\nGPU: RX 6600\nUsing CPU-only torch",
        rule="torch-wrong-backend",
        says="DirectML",
    ),
    Reply(
        "an RTX 50 on a Python that has no build for it",
        text="GPU: RTX 5070\nOS: Ubuntu 24.04\nPython: 3.8\nPyTorch: 2.1.2+cu118\n",
        rule="gpu-too-new",
        says="--python 3.11",
    ),
    Reply("a build from PyPI", "Failed building wheel for tokenizers", "build-failed", "--python 3.", guess=True),
    Reply("a project's build", "Failed building editable for mine", "build-failed", "no-build-isolation", guess=True),
    Reply(
        "a package that its message names",
        text="An issue occurred while importing 'torch-sparse'. Disabling its usage. libc10_cuda.so: cannot open shared",
        rule="extension-abi",
        says="torch-sparse",
        package="torch-sparse",
    ),
    Reply(
        "onnxruntime's log, with a space after each character",
        text=" ".join("[E:onnxruntime:Default] LoadLibrary failed with error 126 for onnxruntime_providers_cuda.dll"),
        rule="package-lib-missing",
        says="onnxruntime-gpu",
        package="onnxruntime-gpu",
    ),
    Reply(
        "a server that lacks a keyword",
        text=traceback("trl/cli.py", "vllm/llm.py")
        + "TypeError: Args.__init__() got an unexpected keyword argument 'a'",
        rule="package-version",
        says="--upgrade trl vllm",
        guess=True,
    ),
    Reply(
        "a name that came later",
        text="ImportError: cannot import name 'Qwen2VLForConditionalGeneration' from 'transformers'",
        rule="package-version",
        says="transformers>=4.45,<5",
    ),
    Reply(
        "a name that went",
        text="ImportError: cannot import name 'cached_download' from 'huggingface_hub'",
        rule="package-version",
        says="<0.26",
    ),
    Reply(
        "a module that came and went",
        text="ModuleNotFoundError: No module named 'transformers.deepspeed'",
        rule="package-version",
        says="transformers>=4.7,<4.46",
    ),
    Reply(
        "an attribute that went",
        text=traceback("transformers/trainer.py") + "AttributeError: 'Model' object has no attribute '_save_tpu'",
        rule="package-version",
        says="<5.2",
        guess=True,
    ),
    Reply(
        "an attribute that came and went",
        text=traceback("transformers/trainer.py") + NO_MPS,
        rule="package-version",
        says=">=4.22,<5.0",
        guess=True,
    ),
    Reply(
        "a keyword that a library began to pass",
        text=traceback("transformers/trainer.py")
        + "TypeError: Mine.compute_loss() got an unexpected keyword argument 'num_items_in_batch'",
        rule="package-version",
        says="transformers<4.46",
        guess=True,
    ),
    Reply(
        "the code that comes with a model",
        text=traceback("./cache/transformers_modules/chat/model.py") + "KeyError: 'past'",
        rule="package-version",
        says="config.json",
        guess=True,
    ),
    Reply(
        "a custom node",
        text=traceback("./custom_nodes/Faces/nodes.py") + "KeyError: 'latent'",
        rule="package-version",
        says="Update Faces",
        guess=True,
    ),
    Reply(
        "a package that fails as it is imported",
        text=traceback("peft/config.py").replace("in run", "in <module>") + "TypeError: unhashable type",
        rule="package-version",
        says="--upgrade peft",
        guess=True,
    ),
    Reply(
        "a call that every driver has is not put on an old one",
        text="ImportError: cuda_utils.so: undefined symbol: cuModuleGetFunction",
        rule="build-failed",
        says="libcuda.so",
        avoid="driver",
        guess=True,
    ),
    Reply(
        "an old driver of unknown version gets no build for a newer CUDA",
        text="PyTorch: 2.9.1+cu128\n" + OLD_DRIVER,
        rule="driver-too-old",
        says="NVIDIA driver",
    ),
    Reply("but one for an older", "PyTorch: 2.9.1+cu130\n" + OLD_DRIVER, "driver-too-old", "2.9.1+cu12", avoid="cu130"),
    Reply("a module's name", "No matching distribution found for cv2", "install-failed", "install opencv-python"),
    Reply(
        "an old Python",
        text="Python: 3.6.8\nNo matching distribution found for voices",
        rule="package-missing",
        says="newer Python",
        guess=True,
    ),
    Reply("DeepSpeed on Windows", "OS: Windows\nFailed to build deepspeed", "build-failed", "DS_BUILD_OPS", guess=True),
    Reply("a desktop's library", "Error: libXt.so.6: cannot open shared object file", "system-lib", "install libxt6"),
    Reply(
        "python -m", "/usr/bin/python3: No module named demucs", "package-missing", "install demucs", package="demucs"
    ),
    Reply(
        "a package that is not on PyPI is upgraded from its repository",
        text="AttributeError: module 'clip' has no attribute 'load'",
        rule="package-version",
        says="clip @ git+",
        guess=True,
    ),
    Reply(
        "an attribute that the installed release does not have yet",
        text="transformers: 4.20.1\n" + traceback("transformers/trainer.py") + NO_MPS,
        rule="package-version",
        says="Upgrade transformers",
        guess=True,
    ),
    Reply(
        "a name that was always there, and went",
        text="ImportError: cannot import name 'top_k_top_p_filtering' from 'transformers'",
        rule="package-version",
        says="transformers<4.39",
    ),
    Reply(
        "a release later than all that are offered needs no older Python",
        text=not_found("timm>=1.0.9", "0.9.2, 0.9.16, 1.0.3"),
        rule="package-missing",
        says="change the requirement to 1.0.3",
        avoid="3.10",
        guess=True,
    ),
    Reply(
        "pip names the Python that a release needs",
        text="ERROR: Ignored the following versions that require a different python version: "
        "1.3.0 Requires-Python >=3.10; 1.4.1 Requires-Python <3.14,>=3.11\n"
        + not_found("scipy==1.4.1", "1.1.0, 1.2.0"),
        rule="package-missing",
        says="--python 3.11",
    ),
    Reply(
        "a release earlier than all that are offered",
        text=not_found("mediapipe==0.9.1", "0.10.13, 0.10.5"),
        rule="package-missing",
        says="mediapipe==0.10.5",
        guess=True,
    ),
    Reply(
        "an older Python is not advised to one that is old already",
        text="Python 3.10.12\n" + not_found("mediapipe==0.9.1", "0.10.5, 0.10.13"),
        rule="package-missing",
        says="mediapipe==0.10.5",
        avoid="venv",
        guess=True,
    ),
    Reply(
        "a program on the CPU beside an Arc card",
        text="OS: Windows 11\nGPU: Arc A770\nUsing device: cpu",
        rule="torch-wrong-backend",
        says="whl/xpu",
        avoid="whl/cu",
        guess=True,
    ),
    Reply(
        "a release between those that are offered",
        text=not_found("gradio==3.40.2", "3.40.1, 3.41.0, 4.0.0"),
        rule="package-missing",
        says="gradio==3.41.0",
        avoid="venv",
        guess=True,
    ),
    Reply(
        "an old pin is compiled on the Python that would be advised",
        text="Python 3.12.4\nDownloading numpy-1.22.4.tar.gz (10 MB)\nRuntimeError: Couldn't install requirements.",
        rule="build-failed",
        says="--python 3.10",
        avoid="3.12",
        guess=True,
    ),
    Reply(
        "a project's compiled part, imported by name",
        text="ImportError: cannot import name 'roi_pool_cuda' from 'detector.ops' (/srv/detector/ops/__init__.py)",
        rule="package-missing",
        says="--no-build-isolation -e .",
        guess=True,
    ),
    Reply(
        "xformers beside a CPU build of the torch that it is built for",
        text="WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions. xFormers was built for:\n"
        "PyTorch 2.3.1+cu121 with CUDA 1201 (you have 2.3.1+cpu)",
        rule="torch-cpu-build",
        says="torch==2.3.1+cu121",
        avoid="xformers",
    ),
    Reply(
        "vLLM keeps its xformers",
        text="vllm serve model\nNotImplementedError: No operator found for `memory_efficient_attention_forward`",
        rule="extension-abi",
        says="--dtype half",
        avoid="uninstall",
        package="xformers",
        guess=True,
    ),
    Reply(
        "vLLM on a Pascal card gets no tick",
        text="vllm serve model\nGPU: GTX 1080\nPyTorch version: 2.4.0+cu121\nIs CUDA available: True",
        rule="package-unsupported",
        says="llama.cpp",
        guess=True,
    ),
    Reply(
        "a bus error in a rank",
        text="failed (exitcode: -7) local_rank: 0",
        rule="shm-small",
        says="--shm-size",
        guess=True,
    ),
    Reply(
        "a crash with no other sign",
        text="Process finished with exit code 139",
        rule="native-crash",
        says="PYTHONFAULTHANDLER",
        guess=True,
    ),
    Reply(
        "faster-whisper ends without a word on Windows",
        text="OS: Windows 11\nINFO:faster_whisper:Loading the model\nThe kernel appears to have died.",
        rule="package-lib-missing",
        says="cuDNN",
        guess=True,
    ),
    Reply(
        "a 32-bit Python, whatever the installer says",
        text="Python 3.11.9 [MSC v.1938 32 bit (Intel)]\nERROR: the install of torch failed",
        rule="python-unsupported",
        says="64-bit",
    ),
    Reply(
        "the portable ComfyUI's Python, from its own files",
        text='File "D:\\ComfyUI_windows_portable\\ComfyUI\\main.py", line 1\n'
        "ModuleNotFoundError: No module named 'av'",
        rule="package-missing",
        says=r"D:\ComfyUI_windows_portable\python_embeded\python.exe -s -m pip install av",
        package="av",
    ),
    Reply(
        "the Python of a command line",
        text="E:\\app\\env\\Scripts\\python.exe E:\\app\\main.py\nModuleNotFoundError: No module named 'av'",
        rule="package-missing",
        says=r"E:\app\env\Scripts\python.exe -m pip install av",
        package="av",
    ),
    Reply(
        "a shell in Chinese, with its own colon",
        text="accelerate\uff1a未找到命令",
        rule="start-failed",
        says="pip install accelerate",
        guess=True,
    ),
    Reply(
        "an Arc card by its number alone",
        text="OS: Windows 11\nGPU: B580\n" + NO_CUDA,
        rule="torch-wrong-backend",
        says="whl/xpu",
        avoid="whl/cu",
    ),
]
