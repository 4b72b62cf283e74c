"""Notes how the addresses of the machines relate, so that the rules still know it after redaction."""

import ipaddress
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.model.facts import Facts
from envdoctor.model.facts.network import Interface, Network


def _matters(interface: Interface, facts: Facts, network: Network) -> bool:
    """Returns False for the link-local interfaces that nothing takes, of which a host has one for each container."""
    named = facts.environment.get("GLOO_SOCKET_IFNAME", "").split(",")
    return interface.scope != "link" or interface.name in (*named, network.nccl.interface, network.host_name_is_on)


def related(machines: Sequence[Facts]) -> list[Facts]:
    """Returns the facts with numbers for their hosts and subnets, and with each duplicate address marked."""
    hosts: dict[int | None, int] = {}
    owners = defaultdict(set)
    for facts in machines:
        if facts.network and facts.network.interfaces:
            host = hosts.setdefault(facts.network.stack, len(hosts))
            for interface in facts.network.interfaces:
                owners[interface.address].add(host)

    subnets: dict[object, int] = {}
    result = []
    for facts in machines:
        network = facts.network
        if network and network.interfaces:
            interfaces = []
            for interface in network.interfaces:
                if _matters(interface, facts, network):
                    subnet = ipaddress.ip_network((interface.address, interface.prefix), strict=False)
                    duplicate = interface.scope == "global" and len(owners[interface.address]) > 1
                    number = subnets.setdefault(subnet, len(subnets))
                    interfaces.append(replace(interface, subnet=number, duplicate=duplicate))
            facts = replace(facts, network=replace(network, stack=hosts[network.stack], interfaces=interfaces))
        result.append(facts)
    return result
