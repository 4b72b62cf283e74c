"""Where the command comes from that a shell did not find."""

from envdoctor.diagnosis.signs import Signs, sign
from envdoctor.knowledge import providers
from envdoctor.machine import Patient
from envdoctor.model.facts import Paste

WITH_THEIR_OWN_RULES = ("nvidia-smi", "nvcc")
PYTHON = ("python", "python3", "py", "pip", "pip3")
PROGRAMS = ("git", "ffmpeg", "ffprobe", "wget", "curl", "unzip", "make", "gcc", "g++", "colmap", "conda", "powershell")


def start_failed(_: Patient, paste: Paste) -> Signs:
    command = paste.missing_command
    has_started = paste.missing_library or (paste.fatal and paste.error and paste.error.packages)
    if not command or command in WITH_THEIR_OWN_RULES or has_started:
        return
    if requirement := providers.of_command(command):
        yield sign("script", command=command, requirement=requirement)
    elif command == "torchrun":
        yield sign("launcher", command=command)
    elif command in PYTHON:
        yield sign("python", command=command)
    elif command in PROGRAMS:
        yield sign("program", command=command)
    elif "." in command:
        yield sign("file", command=command)
    else:
        yield sign("command", command=command)
