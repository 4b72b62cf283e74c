"""Defaults, and numbers that both the probes' options and the rules depend on."""

DEFAULT_TIMEOUT_S = 90.0
DEFAULT_MODEL = "densenet121"

# A GPU with less free than both of these is nearly full: a context on it could push its user out of memory.
ROOM_MIB = 1536
ROOM_SHARE = 0.25
INSTALLERS = ("pip", "uv", "uv-pip", "poetry", "pdm", "pixi", "conda", "mamba", "micromamba")
