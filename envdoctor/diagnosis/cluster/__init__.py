"""The rules over many machines: the computed cases of knowledge/rules/distributed.toml.

A detector here sees all machines of a bench-collective, and gives each sign to the machine that is at fault. `engine`
then diagnoses every machine with its own signs, so a machine that only waited for another has no finding.
"""
