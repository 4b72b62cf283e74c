"""Says once what several GPUs of a machine have in common."""

from collections.abc import Container, Iterable
from itertools import groupby

from envdoctor.diagnosis.signs import Sign, Signs
from envdoctor.machine.hardware import label
from envdoctor.model.facts import Gpu

FEWEST = 3


def spans(gpus: Iterable[Gpu]) -> str:
    """Their numbers, as in "1-4, 7"."""
    numbers = sorted(gpu.index for gpu in gpus)
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda each: each[1] - each[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def per_gpu(found: Iterable[tuple[Gpu, Sign]], varying: Container[str] = ()) -> Signs:
    """Gives each sign its `gpu` and `index`. Of those that differ only in `varying`, the first speaks for all."""
    groups: dict[tuple[str, ...], list[tuple[Gpu, Sign]]] = {}
    for gpu, each in found:
        values = (str(value) for name, value in each.values.items() if name not in varying)
        groups.setdefault((each.case, gpu.name or "", *values), []).append((gpu, each))
    for group in groups.values():
        for members in [group] if len(group) >= FEWEST else [[each] for each in group]:
            (first, each), others = members[0], [gpu for gpu, _ in members[1:]]
            notes = "; ".join(filter(None, [first.name, f"likewise GPUs {spans(others)}"]))
            names = {
                "gpu": f"GPU {first.index} ({notes})" if others else label(first),
                "index": ",".join(str(gpu.index) for gpu in (first, *others)),  # as nvidia-smi -i takes them
            }
            yield each._replace(values=each.values | names)
