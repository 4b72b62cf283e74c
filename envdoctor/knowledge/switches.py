"""The environment variables that slow every kernel when they are set to 1."""

SWITCHES = ("CUDA_LAUNCH_BLOCKING", "PYTORCH_NO_CUDA_MEMORY_CACHING", "TORCH_CUDA_SANITIZER", "CUDA_FORCE_PTX_JIT")
