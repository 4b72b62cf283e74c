"""Redacts the facts of one machine."""

from msgspec.structs import replace

from envdoctor.model.facts import Facts
from envdoctor.redact import addresses, secrets, strings
from envdoctor.redact.names import Names
from envdoctor.redact.uuids import Uuids


def redacted(facts: Facts) -> Facts:
    """Removes secrets from every string, and names, addresses and UUIDs from all that are not marked public."""
    names, uuids = Names(facts.machine), Uuids(facts.gpus or [])
    versions = {package.version for package in facts.packages}

    def clean(text: str, public: bool) -> str:
        if public:
            return secrets.remove(text)
        return names.remove(addresses.remove(secrets.remove(uuids.remove(text)), versions))

    facts = strings.changed(facts, clean)
    machine = facts.machine
    anonymous = replace(
        machine,
        hostname=machine.hostname and "<host>",
        user=machine.user and "<user>",
        home=machine.home and "~",
        other_users=[],
    )
    return replace(facts, machine=anonymous)
