"""The check for fork-after-cuda: a forked process that uses CUDA, which its parent has started."""

from collections.abc import Iterator

from envdoctor.sources.scan.checks.mistake import Mistake
from envdoctor.sources.scan.edits import forks as edits
from envdoctor.sources.scan.model.events import Child, Cuda, Site, Trace, Work


def _first_use(child: Child) -> Site | None:
    """Finds where a process uses CUDA in a run with no options, with no handler around."""
    inherited = len(child.at.guards)
    for event in child.events:
        uses_cuda = isinstance(event, Work) or (isinstance(event, Cuda) and event.required)
        by_default = all(guard.by_default for guard in event.at.guards[inherited:])
        if uses_cuda and by_default and not event.at.caught:
            return event.at
    return None


def _is_forked(trace: Trace, child: Child) -> bool:
    if child.method != "fork":
        return False
    if trace.begins == 0:
        return True
    # In a function that nothing calls, the caller may have chosen how processes start. For a loader, few do.
    return child.loader and "set_start_method" not in child.at.source.text


def fork_after_cuda(trace: Trace) -> Iterator[Mistake]:
    """Finds the processes, pools and loaders whose use of CUDA raises."""
    for child in trace.own(Child):
        if not _is_forked(trace, child):
            continue
        use, start = _first_use(child), trace.cuda_start(child.at)
        if use and start:
            case = "in-workers" if child.loader else "in-code"
            places = {"start": start.at.frame, "use": use.frame}
            patches = edits.without_fork(trace, child)
            yield Mistake("fork-after-cuda", case, child.origin.frame, places=places, patches=patches)
