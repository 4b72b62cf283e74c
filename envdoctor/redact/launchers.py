"""Redacts what a summary holds beyond each machine's facts: names of hosts, launchers, and what those printed.

Any word of a launcher or a banner may be a name that no list of ours has. So there a word stays only if it is known
to be harmless.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache

import msgspec

from envdoctor.model.facts import Facts
from envdoctor.model.fleet import MachineFacts, Unreached
from envdoctor.redact import addresses, secrets, strings
from envdoctor.redact.facts import redacted
from envdoctor.redact.names import IMPERSONAL, Names, this_user
from envdoctor.redact.pseudonyms import pseudonym

PROGRAMS = """ssh rsh tsh srun salloc slurm slurmd slurmstepd mpirun mpiexec jsrun aprun flux qrsh lsrun pdsh clush pssh
docker podman nerdctl compose kubectl oc apptainer singularity enroot lxc incus wsl sudo env sh bash gcloud compute exec
run python python3 all none yes no"""
COMPLAINTS = """a access account address after allocate allocated allocation an and another any are at authentication
authenticity available banner be been broken by can cannot cgroup changed closed code command configuration connect
connection contact container controller could create daemon denied device directory does down drained during error
errors established exceeded exchange execve executable exist exit exited failed failure failures fatal file for
forbidden found from has host hostname identification in input invalid is job kex key keyboard-interactive killed
known launch limit login many memory name namespace network node nodes not of on or out partition password peer
permission pipe pod pods port publickey queued refused remote requested required reset resolution resolve resources
response route running server service signal specified status step such task tasks temporary terminated the time timed
timeout to too try tty unable unauthorized unavailable unknown unreachable usage user verification waiting warning was
with"""
HARMLESS = {*PROGRAMS.split(), *COMPLAINTS.split()}
OPTION = re.compile(r"-[A-Za-z]|-it|-tt|--([a-z][a-z-]*)?|-[Nncp]\d{1,5}")
NAME = re.compile(r"(?:([\w.+-]+)@)?([^\W_](?:[\w.-]|::?(?=[0-9a-f]*:|[0-9a-f]+\b))*)(?<![.-])")
TOKEN = re.compile(r"[^\W_]+(?:[-_][^\W_]+)*")
MOST_PARTS = 12


def _user(match: re.Match[str]) -> str:
    """Returns what stands for the user in a match of NAME, if it has one."""
    return "<user>@" if match[1] else ""


def _short(name: str) -> str:
    return name.partition("#")[0].partition(".")[0].lower()


def _revealing(names: set[str]) -> set[str]:
    return {name for name in names if len(name) > 1 and not name.isdigit()} - IMPERSONAL


def _replaced(text: str, names: set[str], stand_in: Callable[[str], str]) -> str:
    """Replaces names, also as part of a word: gpu-7 in gpu-7-disk. There may be thousands, so it looks words up."""

    def word(match: re.Match[str]) -> str:
        parts, done = re.split("([-_])", match[0]), ""
        while parts:
            lengths = range(min(len(parts), 2 * MOST_PARTS - 1), 0, -2)
            length = next((size for size in lengths if "".join(parts[:size]).lower() in names), 0)
            done += stand_in("".join(parts[:length])) if length else parts[0]
            done += "".join(parts[length or 1 :][:1])
            del parts[: (length or 1) + 1]
        return done

    return TOKEN.sub(word, text)


class Privacy:
    def __init__(self, machines: Sequence[MachineFacts], unreached: Sequence[Unreached]) -> None:
        everyone: list[MachineFacts | Unreached] = [*machines, *unreached]
        names = [*(machine.name for machine in everyone), *(machine.facts.machine.hostname for machine in machines)]
        self._hosts = {_short(name) for name in names if name}
        launchers = {machine.via for machine in everyone if machine.via}
        self._launched = {_short(match[2]) for via in launchers for match in NAME.finditer(via)}
        revealing = _revealing(self._hosts)
        # The machines of a cluster repeat the same paths.
        self._without_hosts = cache(lambda text: _replaced(text, revealing, lambda _: "<host>"))
        self._in_reasons = _revealing(self._hosts | (self._launched - HARMLESS))
        users = [match[1] for via in launchers for match in NAME.finditer(via) if match[1]]
        self._local = Names(msgspec.structs.replace(this_user(), other_users=sorted(set(users))))

    def _harmless(self, word: str) -> bool:
        small_number = word.isdigit() and len(word) < 6
        return small_number or (word.lower() in HARMLESS and word.lower() not in self._hosts)

    def launcher(self, via: str) -> str:
        """Redacts a launcher. A word that gets a pseudonym may be a host, a container, a partition or an account."""

        def name(match: re.Match[str]) -> str:
            if match[0].isdigit() and len(match[0]) > 3:  # too long for a count: a port, a job or a PIN
                return "<number>"
            return _user(match) + (match[2] if self._harmless(match[2]) else pseudonym(match[2]))

        words = []
        for word in secrets.remove(via).split():
            option, equals, value = word.partition("=")
            if not OPTION.fullmatch(option):
                option, equals, value = "", "", word
            path = "/" in value or "\\" in value
            program = re.split(r"[/\\]", value)[-1]
            value = (program if self._harmless(program) else "<path>") if path else NAME.sub(name, value)
            words.append(option + equals + value)
        return " ".join(words)

    def output(self, line: str) -> str:
        def name(match: re.Match[str]) -> str:
            if self._harmless(match[2]):
                return _user(match) + match[2]
            after_host = match.string[: match.start()].endswith(("host ", "hostname "))
            known = after_host or match[1] or _short(match[2]) in self._hosts or _short(match[2]) in self._launched
            return _user(match) + pseudonym(match[2]) if known else "..."

        return re.sub(r"\.\.\.([ /.]*\.\.\.)+", "...", NAME.sub(name, line))

    def _facts(self, facts: Facts) -> Facts:
        """Redacts one machine, whose paths may name another, such as the server of its files."""
        return strings.changed(redacted(facts), lambda text, public: text if public else self._without_hosts(text))

    def machine(self, seen: MachineFacts) -> MachineFacts:
        if seen.redacted:
            return seen
        via = seen.via and self.launcher(seen.via)
        return MachineFacts(seen.name and name_of(seen.name), via, self._facts(seen.facts), True, seen.task)

    def unreached(self, lost: Unreached) -> Unreached:
        reason = _replaced(lost.reason, self._in_reasons, pseudonym)
        reason = self._local.remove(addresses.remove(secrets.remove(reason), ()))
        said = [line for line in map(self.output, lost.output) if re.search("[A-Za-z]", line)]
        return Unreached(lost.name and name_of(lost.name), lost.task, self.launcher(lost.via), reason, said)


def name_of(name: str) -> str:
    """The pseudonym of a machine, which keeps the number that tells it from its namesakes."""
    host, mark, number = name.partition("#")
    return pseudonym(host) + (mark + number if number.isdigit() else "")
