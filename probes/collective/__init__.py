"""The probes of bench-collective.

`network` says what a machine would use to reach others. `worker` imports torch once, and then starts `gpus`, `dial` and
`rank` as often as it is told to.
"""
