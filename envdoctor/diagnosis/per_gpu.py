"""Says once what several GPUs of a machine have in common."""

from collections.abc import Container, Iterable

from envdoctor.diagnosis.signs import Sign, Signs
from envdoctor.machine.hardware import label
from envdoctor.model.facts import Gpu

FEWEST = 3


def spans(gpus: Iterable[Gpu]) -> str:
    """Returns their numbers, as in "1-4, 7"."""
    runs: list[list[int]] = []
    for index in sorted(gpu.index for gpu in gpus):
        if runs and runs[-1][-1] == index - 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _naming(sign: Sign, first: Gpu, others: list[Gpu]) -> Sign:
    name = label(first)
    if others:
        notes = "; ".join(filter(None, [first.name, f"likewise GPUs {spans(others)}"]))
        name = f"GPU {first.index} ({notes})"
    indexes = ",".join(str(gpu.index) for gpu in (first, *others))  # as nvidia-smi -i takes them
    return sign._replace(values=sign.values | {"gpu": name, "index": indexes})


def per_gpu(found: Iterable[tuple[Gpu, Sign]], varying: Container[str] = ()) -> Signs:
    """Gives each sign its `gpu` and `index`. Of those that differ only in `varying`, the first speaks for all."""
    groups: dict[tuple[str, ...], list[tuple[Gpu, Sign]]] = {}
    for gpu, sign in found:
        values = [str(value) for name, value in sign.values.items() if name not in varying]
        groups.setdefault((sign.case, gpu.name or "", *values), []).append((gpu, sign))
    for group in groups.values():
        if len(group) >= FEWEST:
            (first, sign), *rest = group
            yield _naming(sign, first, [gpu for gpu, _ in rest])
        else:
            for gpu, sign in group:
                yield _naming(sign, gpu, [])
