"""The machines of one run."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from envdoctor.machine import Patient
from envdoctor.model.facts import Facts
from envdoctor.model.facts.network import Connection, Interface, NcclSetting, Network, RdmaPort


class Node:
    """One machine of the run."""

    def __init__(self, name: str, facts: Facts) -> None:
        assert facts.collective
        self.name, self.facts, self.part = name, facts, facts.collective
        self.position = self.part.position
        self.network = facts.network or Network()
        self.interfaces = {interface.name: interface for interface in self.network.interfaces or []}

    @cached_property
    def patient(self) -> Patient:
        return Patient(self.facts)

    def set_in_file(self, variable: str) -> NcclSetting | None:
        """Returns the line of a nccl.conf that decides a variable. The environment overrides it."""
        if variable in self.facts.environment:
            return None
        return next((setting for setting in self.network.nccl.settings if setting.name == variable), None)

    def setting(self, variable: str) -> str | None:
        """Returns the value that NCCL or gloo would read."""
        line = self.set_in_file(variable)
        return line.value if line else self.facts.environment.get(variable)

    @property
    def active_ports(self) -> list[RdmaPort]:
        """The RDMA ports that are up."""
        if not self.network.rdma:
            return []
        return [port for port in self.network.rdma.ports if port.state == "active"]


class Cluster:
    """All machines of the run. `nodes` holds them by their positions."""

    def __init__(self, names: Sequence[str], machines: Sequence[Facts]) -> None:
        nodes = [Node(name, facts) for name, facts in zip(names, machines, strict=True)]
        self.nodes = {node.position: node for node in nodes}
        self.backend = nodes[0].part.backend
        self.quick = nodes[0].facts.options.quick
        self.hosts = len({node.network.stack for node in nodes} - {None})

    @property
    def spans_hosts(self) -> bool:
        """Whether any data has to cross a network."""
        return self.hosts > 1

    @cached_property
    def _hosts_in_subnet(self) -> Counter[int | None]:
        memberships = set()
        for node in self.nodes.values():
            for interface in node.interfaces.values():
                memberships.add((interface.subnet, node.network.stack))
        return Counter(subnet for subnet, _ in memberships)

    def hosts_beside(self, interface: Interface) -> int:
        """Returns how many hosts have an address in this interface's subnet, its own among them."""
        return self._hosts_in_subnet[interface.subnet]

    @cached_property
    def _incoming(self) -> dict[int, dict[int, Connection]]:
        incoming: dict[int, dict[int, Connection]] = {}
        for node in self.nodes.values():
            for connection in node.part.connections:
                incoming.setdefault(connection.peer, {})[node.position] = connection
        return incoming

    def connections_to(self, node: Node) -> dict[int, Connection]:
        """Returns the tries to connect to a machine, by the position of the one that tried."""
        return self._incoming.get(node.position, {})
