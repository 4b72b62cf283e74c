"""A real sshd and a real Slurm, each on loopback, on free ports, with its keys and settings in a folder of its own."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests import lab

NODES = ("gpu01", "gpu02", "gpu03", "gpu04")


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def program(name):
    path = shutil.which(name, path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin") if sys.platform == "linux" else None
    return path or lab.unavailable(f"needs Linux and {name}")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def marked(mark):
    """The living processes that have this text in their environment."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found += [int(folder.name)] if mark.encode() in (folder / "environ").read_bytes() else []
    return found


@contextlib.contextmanager
def daemon(log, *command, **options):
    with log.open("w") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
        process.wait()


@contextlib.contextmanager
def sshd(folder):
    """Gives the start of an ssh command, which knows the hosts `box`, `refusing` and `silent`."""
    server = program("sshd")
    for key in ("host", "user"):
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # the empty folder that it confines itself to, whose path is built in
    (port,) = free_ports(1)
    (folder / "home").mkdir()
    (folder / "banner").write_text("Welcome to the Zebulon cluster. Ask mallory for help.\n")
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        f"Banner {folder}/banner\nSetEnv HOME={folder}/home\nPidFile none\nStrictModes no\nUsePAM no\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\nDisableForwarding yes\n"
    )
    with socket.socket() as refusing, socket.create_server(("127.0.0.1", 0)) as silent:
        refusing.bind(("127.0.0.1", 0))
        ports = {"box": port, "refusing": refusing.getsockname()[1], "silent": silent.getsockname()[1]}
        (folder / "config").write_text(
            "".join(f"Host {name}\nPort {number}\n" for name, number in ports.items())
            + f"Host *\nHostName 127.0.0.1\nIdentityFile {folder}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known\nGlobalKnownHostsFile /dev/null\nBatchMode yes\n"
        )
        log = folder / "sshd.log"
        with daemon(log, server, "-D", "-e", "-f", folder / "sshd_config"):
            assert eventually(lambda: "Server listening" in log.read_text()), log.read_text()
            yield shlex.join([program("ssh"), "-F", str(folder / "config")])


@contextlib.contextmanager
def slurm(folder):
    """Gives the variables with which srun reaches the NODES, which are all this machine."""
    munged, controller, node = map(program, ("munged", "slurmctld", "slurmd"))
    host = socket.gethostname()
    # Slurm listens on the address of the host's name. In a namespace of their own, its daemons are on localhost.
    private = [program("unshare"), "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "-"]
    if subprocess.run([*private, "true"], capture_output=True).returncode == 0:
        host = "localhost"
    elif socket.gethostbyname(host) == "127.0.0.1":
        private = []
    else:
        lab.unavailable("Slurm would listen beyond loopback: this needs root, or a host name for 127.0.0.1")
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    (folder / "plugstack.conf").touch()
    first, *ports = free_ports(1 + len(NODES))
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{host.partition('.')[0]}(127.0.0.1)",
        "SlurmctldPort": first,
        "SlurmUser": getpass.getuser(),
        "SlurmdUser": getpass.getuser(),
        "AuthInfo": f"socket={folder}/munge",
        "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "%n",
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "%n.pid",
        "PlugStackConfig": folder / "plugstack.conf",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "MailProg": "/bin/true",
        "SlurmdParameters": "config_overrides",
        "ReturnToService": 2,
    }
    lines = [f"{key}={value}" for key, value in settings.items()]
    lines += [
        f"NodeName={name} NodeHostname={name} NodeAddr=127.0.0.1 Port={port} CPUs=2"
        for name, port in zip(NODES, ports, strict=True)
    ]
    (folder / "slurm.conf").write_text("\n".join([*lines, "PartitionName=all Nodes=ALL Default=YES", ""]))
    variables = {"SLURM_CONF": str(folder / "slurm.conf")}
    environment = lab.environment(**variables)

    def idle():
        done = subprocess.run(["sinfo", "-hN", "-o", "%T"], env=environment, capture_output=True, text=True)
        return done.stdout.split() == ["idle"] * len(NODES)

    files = {"socket": "munge", "key-file": "munge.key", "pid-file": "munge.pid", "seed-file": "munge.seed"}
    with contextlib.ExitStack() as stack:
        munge = [munged, "--foreground", "--force", *(f"--{key}={folder / name}" for key, name in files.items())]
        stack.enter_context(daemon(folder / "munged.log", *munge))
        assert eventually((folder / "munge").exists), (folder / "munged.log").read_text()
        stack.enter_context(daemon(folder / "slurmctld.log", *private, controller, "-D", env=environment))
        for name in NODES:
            (folder / name).mkdir()
            stack.enter_context(daemon(folder / f"{name}.log", *private, node, "-D", "-N", name, env=environment))
        assert eventually(idle), "".join(path.read_text()[-1500:] for path in folder.glob("*.log"))
        yield variables
