"""More replies: those about a library other than torch that is missing, of another release, or another package."""

from tests.sources.paste.replies import VENV, Reply, not_found, traceback
from tests.sources.paste.samples import NO_IMAGE

NO_MODULE = "ModuleNotFoundError: No module named "


def imported_in(file):
    return f'Traceback (most recent call last):\n  File "{file}", line 7, in <module>\n'


LIBRARY_REPLIES = [
    Reply(
        "a module that a library dropped",
        text=NO_MODULE + "'fastai.utils'",
        rule="package-version",
        says="install 'fastai<2.0'",
    ),
    Reply(
        "a library whose releases are not on PyPI",
        text=NO_MODULE + "'curobo.types.base'",
        rule="package-version",
        says="check out a tag <0.8",
        avoid="pip",
    ),
    Reply(
        "a keyword of a class that the error does not name",
        text="pytorch-lightning 2.0.0\nTypeError: __init__() got an unexpected keyword argument 'gpus'",
        rule="package-version",
        says="'pytorch-lightning<2.0'",
        guess=True,
    ),
    Reply(
        "a library outside site-packages",
        text="ImportError: cannot import name 'GRPOConfig' from 'trl' (/opt/extra/trl/__init__.py)",
        rule="package-version",
        says="'trl>=0.14,<1'",
    ),
    Reply(
        "a library that lacks its own name",
        text=imported_in(f"{VENV}/trl/extra.py") + "ImportError: cannot import name 'GRPOConfig' from 'trl'",
        rule="package-version",
        says="pip uninstall -y trl",
        guess=True,
    ),
    Reply(
        "an unknown package that lacks its own part is not installed by that name",
        text=imported_in(f"{VENV}/speaker/cli.py") + NO_MODULE + "'speaker.voices'",
        rule="package-version",
        says="Reinstall speaker",
        avoid="speaker",
        guess=True,
    ),
    Reply(
        "an engine is upgraded with the torch that it is built for",
        text=NO_MODULE + "'vllm.model_executor.models.later'",
        rule="package-version",
        says="install --upgrade vllm",
        avoid="--no-deps",
        guess=True,
    ),
    Reply(
        "a namesake's own file",
        text=traceback("whisper.py") + "TypeError: argument of type 'NoneType' is not iterable",
        rule="package-version",
        says="pip install openai-whisper",
    ),
    Reply(
        "a name that a namesake would lack",
        text="AttributeError: module 'genesis' has no attribute 'init'",
        rule="package-version",
        says="pip install genesis-world",
        guess=True,
    ),
    Reply(
        "a module that popular projects require",
        text=NO_MODULE + "'vector_quantize_pytorch'",
        rule="package-missing",
        says="pip install vector-quantize-pytorch",
        package="vector-quantize-pytorch",
    ),
    Reply(
        "a library's own checkout",
        text=imported_in("basicsr/train.py") + NO_MODULE + "'basicsr'",
        rule="package-missing",
        says="pip install -e .",
        avoid="install basicsr",
        guess=True,
    ),
    Reply(
        "a folder that is only named after the library",
        text=imported_in("/srv/whisper/try.py") + NO_MODULE + "'whisper'",
        rule="package-missing",
        says="pip install openai-whisper",
        package="openai-whisper",
    ),
    Reply(
        "a slip in a name, also on an old Python",
        text="Python: 3.8\n" + not_found("stable-baseline3", "none"),
        rule="package-missing",
        says="pip install stable-baselines3",
        guess=True,
    ),
    Reply(
        "a placeholder is not offered as a release",
        text=not_found("torch-tensorrt==1.2.0", "0.0.0, 0.0.0.post1"),
        rule="package-missing",
        says="its maker's own index",
        avoid="0.0.0",
    ),
    Reply(
        "a build's own need is not the user's slip",
        text="Collecting pywinpty\n  Installing backend dependencies ... error\n"
        "pip subprocess to install backend dependencies did not run\n" + not_found("puccinialin", "none"),
        rule="build-failed",
        says="Python 3.10",
        avoid="puccinialin",
        guess=True,
    ),
    Reply(
        "an old pin on an old Python",
        text="Python: 3.10.2\nEncountered error while trying to install package.\n╰─> Pillow\n",
        rule="build-failed",
        says="--only-binary pillow pillow",
        avoid="3.12",
        guess=True,
    ),
    Reply(
        "a module is missing because its build failed",
        text=NO_MODULE + "'groundingdino'\nfatal error: THC/THC.h: No such file or directory",
        rule="build-failed",
        says="a PyTorch before 1.11",
    ),
    Reply(
        "a library's error beside a message about the CPU",
        text=f"Setting accelerator to CPU.\nerror: cannot import name 'RMSNorm' from 'x_transformers' ({VENV}/x.py)",
        rule="package-version",
        says="--upgrade x-transformers",
        avoid="torch",
        guess=True,
    ),
    Reply(
        "Intel's build is not replaced with one for CUDA",
        text='from ipex_llm import x\nOSError: [WinError 126] Error loading "C:\\env\\torch\\lib\\backend.dll"',
        rule="system-lib",
        says="Intel's packages",
        avoid="whl/cu",
    ),
    Reply(
        "Docker on a Mac",
        text='OS: macOS\nError response from daemon: could not select device driver "nvidia"',
        rule="container-no-gpu",
        says="A Mac has no NVIDIA GPU",
        avoid="nvidia-ctk",
    ),
    Reply(
        "an installed torch without its extension is no source tree",
        text=traceback("torch/__init__.py") + "ImportError: Failed to load PyTorch C extensions:\n"
        "It appears that PyTorch has loaded the `torch/_C` folder",
        rule="install-corrupt",
        says="Remove PyTorch, and install it again",
    ),
    Reply(
        "a conda environment, from the standard library's frames",
        text=imported_in("/opt/conda/envs/voice/lib/python3.9/runpy.py") + NO_MODULE + "'requests'",
        rule="package-missing",
        says="/opt/conda/envs/voice/bin/python -m pip install requests",
        package="requests",
    ),
    Reply(
        "a release from before the table starts",
        text="Name: lerobot\nVersion: 0.1.0\n" + NO_MODULE + "'lerobot.scripts.display_sys_info'",
        rule="package-version",
        says="--upgrade lerobot",
        avoid="<",
        guess=True,
    ),
    Reply(
        "a class whose failed import was swallowed",
        text="NameError: name 'KandinskyPriorPipeline' is not defined",
        rule="package-version",
        says="'diffusers>=0.17,<1'",
        guess=True,
    ),
    Reply(
        "two ranks that print over each other",
        text="ModuleNotFoundErrorModuleNotFoundError: : No module named 'av'No module named 'av'\nfailed (exitcode: 1)",
        rule="package-missing",
        says="pip install av",
        package="av",
    ),
    Reply(
        "every build of this release has the GPU",
        text="GPU: H100\nPyTorch: 2.3.0\n" + NO_IMAGE,
        rule="extension-abi",
        says="Rebuild the extension",
    ),
    Reply(
        "the error names an extension's kernel",
        text="GPU: RTX 4090\nerror in deform_cuda: no kernel image is available for execution on the device",
        rule="extension-abi",
        says="Rebuild the extension",
    ),
    Reply(
        "an old bitsandbytes asks Python itself for a CUDA symbol",
        text="libbitsandbytes_cpu.so: undefined symbol: cadam32bit_grad_fp32\n"
        "ERROR: python: undefined symbol: cudaRuntimeGetVersion",
        rule="package-cpu-only",
        says="--upgrade --no-deps bitsandbytes",
        avoid="LD_LIBRARY_PATH",
        package="bitsandbytes",
    ),
    Reply(
        "a crash on the CPU is not mended by a build for CUDA",
        text="CUDA not available - defaulting to CPU.\nexited with code=3221225501",
        rule="native-crash",
        says="without AVX2",
        avoid="whl/cu",
        guess=True,
    ),
    Reply(
        "a task of Ray's that asks for no GPU",
        text=traceback("ray/worker.py", "torch/cuda/__init__.py") + "RuntimeError: No CUDA GPUs are available",
        rule="driver-missing",
        says="num_gpus=1",
        guess=True,
    ),
    Reply(
        "a package that has only wheels, for a torch that is not shown",
        text="An issue occurred while importing 'pyg-lib'. Disabling its usage. libcudart.so.11.0: cannot open shared",
        rule="extension-abi",
        says="https://data.pyg.org/whl/",
        package="pyg-lib",
    ),
    Reply(
        "the program FFmpeg, on Windows",
        text="OS: Windows 11\nRuntimeError: ffmpeg not found.",
        rule="system-lib",
        says="winget install Gyan.FFmpeg",
    ),
]
