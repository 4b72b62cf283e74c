"""The install and what happened when it was tried, beside the hardware."""

import ntpath
import posixpath
from functools import cached_property

from envdoctor.base.versions import local, major, numbers, public
from envdoctor.knowledge import packages, tables
from envdoctor.knowledge.packages import Entry
from envdoctor.machine import vendors
from envdoctor.machine.amd import AmdSide
from envdoctor.machine.architectures import TURING, Fit, Targets, covers, sm
from envdoctor.machine.hardware import Hardware, locked, nearly_full
from envdoctor.model.facts import Facts, Gpu, Library, LinkProblem, Package, Stage, Trial

COMPANIONS = packages.companions()
# What the name of a probe starts with, if it tries a package that was asked about.
SUBJECT = "subject:"
KERNEL_STAGES = ("kernel", "matmul", "convolution")
# A GPU works without these. If one fails, there is only a figure less.
OPTIONAL_STAGES = ("monitor", "link", "pinned-copies", "alternatives")


class Patient(Hardware):
    """What the facts show of one environment and the hardware under it."""

    def __init__(self, facts: Facts, known: dict[str, Entry] | None = None) -> None:
        """`known` are the entries about packages, where a site has added its own."""
        super().__init__(facts)
        self.known = known or packages.builtin()

    def entry(self, name: str) -> Entry:
        """Returns what is known about a package, which may be nothing."""
        return self.known.get(name) or Entry(name)

    @property
    def windows(self) -> bool:
        return self.facts.machine.os == "windows"

    @cached_property
    def amd(self) -> AmdSide:
        return AmdSide(self.facts)

    def split(self, path: str) -> tuple[str, str]:
        """Returns folder and name, by the rules of the examined machine rather than ours."""
        return ntpath.split(path) if self.windows else posixpath.split(path)

    @property
    def platform(self) -> tables.Platform | None:
        platforms: dict[tuple[str | None, str | None], tables.Platform] = {
            ("linux", "x86_64"): "linux-x86_64",
            ("linux", "aarch64"): "linux-aarch64",
            ("windows", "x86_64"): "windows",
        }
        machine = self.facts.machine
        if self.pasted:  # a paste that does not say is taken to be from the commonest
            return platforms.get((machine.os or "linux", machine.arch or "x86_64"))
        return platforms.get((machine.os, machine.arch))

    @property
    def python_tag(self) -> str | None:
        """The Python as the tables name it: "3.11", or "3.13t" when free-threaded."""
        version = ".".join(map(str, numbers(self.facts.python.version)[:2]))
        if not version:
            return None
        return f"{version}t" if self.facts.python.free_threaded else version

    def package(self, name: str) -> Package | None:
        """Returns the distribution of this name that is first on sys.path."""
        return next((package for package in self.facts.packages if package.name == name), None)

    @property
    def site(self) -> str | None:
        return self.split(self.facts.torch.path)[0] if self.facts.torch.path else None

    @property
    def torch_packages(self) -> list[Package]:
        """The metadata beside the installed torch. There should be one."""
        return [package for package in self.facts.packages if package.name == "torch" and package.site == self.site]

    @property
    def installer(self) -> str | None:
        return next((package.installer for package in self.torch_packages), None)

    @cached_property
    def vendor(self) -> vendors.Vendor | None:
        """The maker of this torch, if it is not from PyPI, PyTorch's index or conda."""
        return vendors.vendor_of(self.facts, self.installer)

    @property
    def has_vendor_torch(self) -> bool:
        """Whether torch is a vendor's build or self-built. No fix may replace it, and no published wheel matches it."""
        return self.vendor is not None

    @property
    def release(self) -> tables.Release | None:
        return tables.releases().get(public(self.facts.torch.version or ""))

    @property
    def variant(self) -> str | None:
        torch = self.facts.torch
        if torch.backend == "cuda" and torch.cuda:
            return "cu" + "".join(map(str, numbers(torch.cuda)[:2]))
        return "cpu" if torch.backend == "cpu" else local(torch.version) or None

    @cached_property
    def build(self) -> tables.Build | None:
        """The published wheel that this is. conda's builds and one's own have other architectures."""
        version = self.facts.torch.version or ""
        if self.installer == "conda" or self.vendor or local(version) not in ("", self.variant):
            return None
        for build in tables.builds_of(public(version)):
            if (build.variant, build.platform) == (self.variant, self.platform):
                return build
        return None

    @cached_property
    def targets(self) -> Targets | None:
        torch, listed = self.facts.torch, self.facts.live.arch_list
        if torch.backend != "cuda" and not (self.pasted and torch.backend is None):
            return None
        if torch.sass is not None:
            found = Targets(torch.sass, torch.ptx or [], torch.cuda)
        elif listed:
            sass = [name.removeprefix("sm_") for name in listed if name.startswith("sm_")]
            ptx = [name.removeprefix("compute_") for name in listed if name.startswith("compute_")]
            found = Targets(sass, ptx, torch.cuda)
        elif self.pasted:
            found = self._most_it_could_have()
        elif self.build:
            found = Targets(tables.words(self.build.sass), tables.words(self.build.ptx), torch.cuda)
        else:
            return None
        return found if found.numbers else None

    @cached_property
    def possible_builds(self) -> list[tables.Build]:
        """The published CUDA builds that a paste's torch could be."""
        version, known_os = self.facts.torch.version or "", self.facts.machine.os is not None
        if self.vendor or local(version) not in ("", self.variant):
            return []
        if self.installer == "conda" and numbers(version) >= (2, 6):
            return []
        found = []
        for build in tables.builds_of(public(version)):
            on_this_system = build.platform == self.platform or not known_os
            if build.backend == "cuda" and self.variant in (None, build.variant) and on_this_system:
                found.append(build)
        return found

    @cached_property
    def likely_build(self) -> tables.Build | None:
        """The build, or for a paste that gives only the release, the one for the CUDA that it names or else PyPI's."""
        paste = self.facts.paste
        if self.build or not self.pasted or not paste or self.facts.torch.backend not in (None, "cuda"):
            return self.build
        here = [build for build in self.possible_builds if build.platform == self.platform]
        named = next((build for build in here if build.cuda == paste.presumed_cuda), None)
        usual = next((build for build in here if build.pypi_default == "yes"), None)
        # The CUDA that a paste names is often the toolkit's, which need agree with the build's only in its major.
        if usual and not (named and major(named.cuda) != major(usual.cuda)):
            return usual
        return named

    def _most_it_could_have(self) -> Targets:
        """What any possible build has, or else what its CUDA can compile for. What this lacks, the build lacks."""
        builds, cuda = self.possible_builds, self.facts.torch.cuda
        if builds and all(tables.words(build.sass) for build in builds):
            sass = {target for build in builds for target in tables.words(build.sass)}
            ptx = {target for build in builds for target in tables.words(build.ptx)}
            return Targets(sorted(sass, key=int), sorted(ptx, key=int), cuda)
        row = tables.cuda(cuda) if self.lacks_kernels else None
        return Targets(row.sm_list.split() if row else [], [], cuda)

    @property
    def lacks_kernels(self) -> bool:
        """Whether a paste shows a kernel that had no code for the GPU."""
        return bool(self.facts.paste and self.facts.paste.no_kernels)

    @property
    def kernel_owner(self) -> str | None:
        """The package with kernels of its own in which a paste shows such a failure, unless torch owns up to it."""
        paste = self.facts.paste
        if not paste or not paste.no_kernels or paste.torch_lacks_gpu:
            return None
        entry = self.entry(paste.failing_package or "")
        # A whole application also calls torch's kernels.
        may_be_torchs = paste.application == entry.name and not paste.in_custom_operator
        return entry.name if entry.libraries and not may_be_torchs else None

    def stage(self, name: str, device: int | None = None) -> Stage | None:
        return next((stage for stage in self.facts.stages if (stage.name, stage.device) == (name, device)), None)

    def passed(self, name: str, device: int | None = None) -> bool:
        stage = self.stage(name, device)
        return stage is not None and stage.outcome == "ok"

    def ordinal(self, gpu: Gpu) -> int | None:
        return next((ordinal for ordinal, seen in enumerate(self.visible) if seen.index == gpu.index), None)

    def stages_on(self, gpu: Gpu) -> list[Stage]:
        ordinal = self.ordinal(gpu)
        return [stage for stage in self.facts.stages if ordinal is not None and stage.device == ordinal]

    def error_on(self, gpu: Gpu) -> str:
        """What failed on this GPU. cuDNN refuses all of them when one is too old, which says nothing of this one."""
        for stage in self.stages_on(gpu):
            if stage.outcome == "failed" and stage.name not in OPTIONAL_STAGES:
                error = stage.error or ""
                return "" if "not compatible with devices with SM" in error else error
        return ""

    def failure_on(self, ordinal: int) -> Stage | None:
        """Returns the stage that failed or crashed on a device of any maker, by PyTorch's number for it."""
        for stage in self.facts.stages:
            if stage.device == ordinal and stage.outcome in ("failed", "crashed") and stage.name not in OPTIONAL_STAGES:
                return stage
        return None

    def trial(self, gpu: Gpu) -> Trial | None:
        return next((trial for trial in self.facts.live.devices if trial.device == f"cuda:{self.ordinal(gpu)}"), None)

    @property
    def kernel_ran(self) -> bool:
        return any(stage.name == "kernel" and stage.outcome == "ok" for stage in self.facts.stages)

    @property
    def works(self) -> bool:
        """Whether the default device passed every kind of kernel that was tried."""
        tried = [stage for stage in self.facts.stages if stage.device == self.default and stage.name in KERNEL_STAGES]
        return bool(tried) and all(stage.outcome == "ok" for stage in tried)

    def _every_build_has(self, number: int) -> bool:
        """Whether each build that a paste's torch could be has code for a GPU. All for x86 run on Turing."""
        if self.vendor or (self.facts.paste and self.facts.paste.torch_lacks_gpu):
            return False
        if self.possible_builds and all(covers(build, [number]) for build in self.possible_builds):
            return True
        return number == TURING and self.facts.machine.arch != "aarch64"

    def _is_anothers_kernel(self, number: int, listed: Fit | None) -> bool:
        """Whether the kernel that a paste shows to have no code for a GPU cannot be torch's."""
        if listed == "none":
            return False
        is_certain = self.facts.torch.sass is not None or len(self.possible_builds) == 1
        is_named = self.kernel_owner or (self.facts.paste and self.facts.paste.in_own_kernel)
        return bool((listed == "sass" and is_certain) or is_named or self._every_build_has(number))

    def fit(self, gpu: Gpu) -> Fit | None:
        """What the build has for this GPU. What was observed beats the list of architectures."""
        number = sm(gpu.capability)
        listed = self.targets.fit(number) if self.targets and number else None
        if self.lacks_kernels and number:
            return "sass" if self._is_anothers_kernel(number, listed) else "none"
        error = self.error_on(gpu)
        if "no kernel image" in error and self.facts.environment.get("CUDA_FORCE_PTX_JIT") != "1":
            return "none"
        outcomes = {(stage.name, stage.outcome) for stage in self.stages_on(gpu)}
        if listed == "ptx" and any((name, "failed") in outcomes for name in KERNEL_STAGES):
            return "none"
        if listed == "none" and ("kernel", "ok") in outcomes and not error:
            return None
        return listed

    def busy(self, gpu: Gpu) -> bool:
        if self.pasted:  # what fills the GPU in a paste of nvidia-smi is most often the program itself
            return gpu.compute_mode == "prohibited"
        if any(stage.name.endswith("transfer") and stage.outcome == "ok" for stage in self.stages_on(gpu)):
            return False
        refused = any(text in self.error_on(gpu) for text in ("out of memory", "busy or unavailable", "ALLOC_FAILED"))
        return refused or locked(gpu) or nearly_full(gpu)

    def loads_lazily(self, gpu: Gpu) -> bool:
        """Whether kernels are loaded on first use. Before CUDA 11.7, a context loads and compiles them all."""
        eager = self.facts.environment.get("CUDA_MODULE_LOADING") == "EAGER"
        return numbers(self.facts.torch.cuda) >= (11, 7) and not eager and self.fit(gpu) != "ptx"

    @property
    def link_problems(self) -> list[LinkProblem]:
        """What the files predict for `import torch`, unless the import was seen to work."""
        return [] if self.passed("import") else self.facts.torch.link_problems or []

    def library(self, path: str | None) -> Library | None:
        return next((library for library in self.facts.torch.libraries if library.path == path), None)

    @cached_property
    def messages(self) -> list[str]:
        """Every line of error text that the probes saw."""
        # What another package raises is not torch's error. It is read with its traceback, as a paste would be.
        stages = [stage for stage in self.facts.stages if not stage.probe.startswith(SUBJECT)]
        texts = [stage.error for stage in stages if stage.outcome == "failed"]
        texts += [
            *self.facts.live.warnings,
            *(probe.output for name, probe in self.facts.probes.items() if not name.startswith(SUBJECT)),
        ]
        return [line.strip() for text in texts for line in (text or "").splitlines() if line.strip()]
