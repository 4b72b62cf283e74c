"""More replies: those to an error that says what it lacks, where a bare `pip install NAME` would change nothing."""

from tests.sources.paste.replies import Reply

DEEPSPEED = (
    "RuntimeError: PyTorch version mismatch! DeepSpeed ops were compiled and installed with a different version. "
    "Install torch version=2.1, Runtime torch version=2.4"
)


def missing(text, package, says):
    return Reply(text, f"ImportError: {text}", "package-missing", says, package=package, guess=True)


def too_old(text, says, beside=""):
    return Reply(text, f"{beside}\nImportError: {text}", "package-version", says, avoid="uninstall", guess=True)


REQUESTS = [
    missing("No h2. Run `pip install httpx[http2]`.", "httpx", "pip install 'httpx[http2]'"),
    missing("Run pip install 'sglang[all, ray]' first", "sglang", "pip install 'sglang[all,ray]'"),
    missing("It needs Accelerate: `pip install -U accelerate`", "accelerate", "install --upgrade accelerate"),
    missing("Run `pip install peft --upgrade`", "peft", "install --upgrade peft"),
    missing("Make sure you have the latest version of `bitsandbytes`", "bitsandbytes", "--upgrade bitsandbytes"),
    missing("Please upgrade huggingface_hub.", "huggingface-hub", "install --upgrade huggingface-hub"),
    missing("TorchAO is not available. Please install it.", "torchao", "pip install torchao"),
    missing("Run `pip install -U flash-attn`", "flash-attn", "--no-build-isolation flash-attn"),
    too_old("It requires ml_dtypes version 0.5 or newer; the installed version is 0.3.1.", "'ml-dtypes>=0.5'"),
    too_old("The bar requires `rich` >= 10.2.2. Run `pip install -U rich`.", "'rich>=10.2.2'"),
    too_old("Please install scipy 1.9.0+, with `pip install scipy`.", "'scipy>=1.9.0'"),
    too_old('Run pip install "fsspec[http]>=2025.5.0"', "'fsspec[http]>=2025.5.0'"),
    too_old("It requires 'sqlalchemy' version '2.0.0' or newer.", "'sqlalchemy>=2.0.0'"),
    too_old("Please upgrade peft to at least version 0.9", "'peft>=0.9'"),
    too_old("Please upgrade peft to 0.9.1.", "'peft>=0.9.1'"),
    too_old("Please install bitsandbytes>=0.44.0", "'bitsandbytes>=0.44.0' torch==2.4.1", "torch: 2.4.1+cu121"),
    too_old("Please upgrade numpy to >= 1.22.4", "'numpy>=1.22.4' 'numpy<2'", "torch: 2.1.2+cu121"),
    too_old("Please upgrade numpy to >= 1.23", "numpy<2", "OS: Windows 11\ntorch: 2.3.1+cu121"),
    Reply(
        "torch is never upgraded alone, which on Windows would bring the CPU build",
        text="OS: Windows 11\nValueError: To load this, you need to have torch>=2.5.0.",
        rule="torch-requirement",
        says="--index-url https://download.pytorch.org/whl/cu",
        guess=True,
    ),
    Reply(
        "a command is quoted without the words after it",
        text='ImportError: Please run "pip install slicer9" to install it',
        rule="start-failed",
        says="runs it: pip install slicer9\n",
        guess=True,
    ),
    Reply(
        "a command is quoted without the sentence after it",
        text="ImportError: Run pip install --no-deps 'slicer9>=2' cutter9. Or set SLICER=0.",
        rule="start-failed",
        says="runs it: pip install --no-deps 'slicer9>=2' cutter9\n",
        guess=True,
    ),
    Reply("a missing torch", "ImportError: Unsloth: torch not found.", "torch-missing", "install torch", guess=True),
    Reply(
        "a wide convolution on an old macOS",
        text="NotImplementedError: Output channels > 65536 not supported at the MPS device.",
        rule="gpu-feature",
        says="macOS 15.1",
        avoid="FALLBACK",
    ),
    Reply("a compiler that nvcc refuses", "Host compiler targets unsupported OS", "host-compiler", "cl.exe", "install"),
    Reply("DeepSpeed's own ops", DEEPSPEED, "extension-abi", "--force-reinstall", package="deepspeed", avoid="torch=="),
    Reply(
        "a GPU of which the paste only shows that it is old",
        text="RuntimeError: cuDNN version 91900 is not compatible with devices with SM < 7.5.",
        rule="gpu-too-old",
        says="whl/cu126",
    ),
    Reply("no compiler", "RuntimeError: Compiler: g++ is not found.", "host-compiler", "apt install build-essential"),
    Reply("no compiler on a Mac", "OS: macOS 14\nCompiler: clang++ is not found", "host-compiler", "xcode-select"),
    Reply("no eSpeak", "RuntimeError: espeak not installed", "package-missing", "sudo apt install espeak-ng"),
    Reply("no eSpeak on Windows", "OS: Windows 11\nespeak not installed", "package-missing", "winget install eSpeak"),
    Reply("two editions of CuPy", "multiple CuPy packages are installed", "package-conflict", "-y cupy cupy-cuda11x"),
    Reply("old 8-bit kernels", "Exception: cublasLt ran into an error!", "gpu-feature", "install 'bitsandbytes>=0.45'"),
    Reply("a script from Windows", "run.sh: line 2: $'\\r': command not found", "start-failed", "'s/\\r$//' run.sh"),
    Reply(
        "a package that the system installed",
        text="ERROR: Cannot uninstall 'PyYAML'. It is a distutils installed project",
        rule="install-failed",
        says="install --ignore-installed --no-deps PyYAML",
    ),
]
