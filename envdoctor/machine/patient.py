"""The install and what happened when it was tried, beside the hardware."""

import ntpath
import posixpath
from functools import cached_property

from envdoctor.base.versions import local, numbers, public
from envdoctor.knowledge import tables
from envdoctor.machine.architectures import Fit, Targets, sm
from envdoctor.machine.hardware import Hardware, locked, nearly_full
from envdoctor.model.facts import Gpu, Library, LinkProblem, Package, Stage, Trial

COMPANIONS = ("torchvision", "torchaudio")
KERNEL_STAGES = ("kernel", "matmul", "convolution")
# A GPU works without these. If one fails, there is only a figure less.
OPTIONAL_STAGES = ("monitor", "link", "pinned-copies", "alternatives")


class Patient(Hardware):
    @property
    def windows(self) -> bool:
        return self.facts.machine.os == "windows"

    def split(self, path: str) -> tuple[str, str]:
        """Folder and name, by the rules of the examined machine rather than ours."""
        return ntpath.split(path) if self.windows else posixpath.split(path)

    @property
    def platform(self) -> tables.Platform | None:
        platforms: dict[tuple[str | None, str | None], tables.Platform] = {
            ("linux", "x86_64"): "linux-x86_64",
            ("linux", "aarch64"): "linux-aarch64",
            ("windows", "x86_64"): "windows",
        }
        machine = self.facts.machine
        # A paste that does not say is taken to be from the commonest.
        return platforms.get(
            (machine.os or "linux", machine.arch or "x86_64") if self.pasted else (machine.os, machine.arch)
        )

    @property
    def python_tag(self) -> str | None:
        """As in the tables: "3.11", or "3.13t" when free-threaded."""
        version = ".".join(map(str, numbers(self.facts.python.version)[:2]))
        return version + "t" * bool(self.facts.python.free_threaded) if version else None

    def package(self, name: str) -> Package | None:
        """The one that is first on sys.path."""
        return next((each for each in self.facts.packages if each.name == name), None)

    @property
    def site(self) -> str | None:
        return self.split(self.facts.torch.path)[0] if self.facts.torch.path else None

    @property
    def torch_packages(self) -> list[Package]:
        """The metadata beside the installed torch. There should be one."""
        return [each for each in self.facts.packages if each.name == "torch" and each.site == self.site]

    @property
    def installer(self) -> str | None:
        return next((each.installer for each in self.torch_packages), None)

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
        if self.installer == "conda" or local(version) not in ("", self.variant):
            return None
        key = (public(version), self.variant, self.platform)
        return next((each for each in tables.builds() if (each.torch, each.variant, each.platform) == key), None)

    @cached_property
    def targets(self) -> Targets | None:
        torch, listed = self.facts.torch, self.facts.live.arch_list
        if torch.backend != "cuda" and not (self.pasted and torch.backend is None):
            return None
        if torch.sass is not None:
            found = Targets(torch.sass, torch.ptx or [], torch.cuda)
        elif listed:
            sass, ptx = ([e.removeprefix(kind) for e in listed if e.startswith(kind)] for kind in ("sm_", "compute_"))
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
        if local(version) not in ("", self.variant) or (self.installer == "conda" and numbers(version) >= (2, 6)):
            return []
        return [
            each
            for each in (tables.builds() if self.release else [])
            if (each.torch, each.backend) == (public(version), "cuda")
            and self.variant in (None, each.variant)
            and (each.platform == self.platform or not known_os)
        ]

    def _most_it_could_have(self) -> Targets:
        """What any possible build has, or else what its CUDA can compile for. What this lacks, the build lacks."""
        builds, cuda = self.possible_builds, self.facts.torch.cuda
        if builds and all(tables.words(each.sass) for each in builds):
            sass, ptx = (
                sorted({t for each in builds for t in tables.words(getattr(each, kind))}, key=int)
                for kind in ("sass", "ptx")
            )
            return Targets(sass, ptx, cuda)
        row = tables.cuda(cuda) if self.lacks_kernels else None
        return Targets(row.sm_list.split() if row else [], [], cuda)

    @property
    def lacks_kernels(self) -> bool:
        """Whether a paste shows a kernel that had no code for the GPU."""
        return bool(self.facts.paste and self.facts.paste.no_kernels)

    def stage(self, name: str, device: int | None = None) -> Stage | None:
        return next((each for each in self.facts.stages if (each.name, each.device) == (name, device)), None)

    def passed(self, name: str, device: int | None = None) -> bool:
        stage = self.stage(name, device)
        return stage is not None and stage.outcome == "ok"

    def ordinal(self, gpu: Gpu) -> int | None:
        return next((ordinal for ordinal, each in enumerate(self.visible) if each.index == gpu.index), None)

    def stages_on(self, gpu: Gpu) -> list[Stage]:
        ordinal = self.ordinal(gpu)
        return [each for each in self.facts.stages if ordinal is not None and each.device == ordinal]

    def error_on(self, gpu: Gpu) -> str:
        """What failed on this GPU. cuDNN refuses all of them when one is too old, which says nothing of this one."""
        error = next(
            (
                each.error or ""
                for each in self.stages_on(gpu)
                if each.outcome == "failed" and each.name not in OPTIONAL_STAGES
            ),
            "",
        )
        return "" if "not compatible with devices with SM" in error else error

    def trial(self, gpu: Gpu) -> Trial | None:
        return next((each for each in self.facts.live.devices if each.device == f"cuda:{self.ordinal(gpu)}"), None)

    @property
    def kernel_ran(self) -> bool:
        return any(each.name == "kernel" and each.outcome == "ok" for each in self.facts.stages)

    @property
    def works(self) -> bool:
        """Whether the default device passed every kind of kernel that was tried."""
        tried = [each for each in self.facts.stages if each.device == self.default and each.name in KERNEL_STAGES]
        return bool(tried) and all(each.outcome == "ok" for each in tried)

    def fit(self, gpu: Gpu) -> Fit | None:
        """What the build has for this GPU. What was observed beats the list of architectures."""
        number = sm(gpu.capability)
        listed = self.targets.fit(number) if self.targets and number else None
        if self.lacks_kernels and number:
            certain = self.facts.torch.sass is not None or len(self.possible_builds) == 1
            return "sass" if listed == "sass" and certain else "none"
        error = self.error_on(gpu)
        if "no kernel image" in error and self.facts.environment.get("CUDA_FORCE_PTX_JIT") != "1":
            return "none"
        if listed == "ptx" and any(s.name in KERNEL_STAGES and s.outcome == "failed" for s in self.stages_on(gpu)):
            return "none"
        ran = any(each.name == "kernel" and each.outcome == "ok" for each in self.stages_on(gpu))
        return None if listed == "none" and ran and not error else listed

    def busy(self, gpu: Gpu) -> bool:
        if self.pasted:  # what fills the GPU in a paste of nvidia-smi is most often the program itself
            return gpu.compute_mode == "prohibited"
        if any(each.name.endswith("transfer") and each.outcome == "ok" for each in self.stages_on(gpu)):
            return False
        refused = any(text in self.error_on(gpu) for text in ("out of memory", "busy or unavailable", "ALLOC_FAILED"))
        return refused or locked(gpu) or nearly_full(gpu)

    def loads_lazily(self, gpu: Gpu) -> bool:
        """Otherwise a context loads every kernel, and compiles them too if they are PTX: so before CUDA 11.7."""
        eager = self.facts.environment.get("CUDA_MODULE_LOADING") == "EAGER"
        return numbers(self.facts.torch.cuda) >= (11, 7) and not eager and self.fit(gpu) != "ptx"

    @property
    def link_problems(self) -> list[LinkProblem]:
        """What the files predict for `import torch`, unless the import was seen to work."""
        return [] if self.passed("import") else self.facts.torch.link_problems or []

    def library(self, path: str | None) -> Library | None:
        return next((each for each in self.facts.torch.libraries if each.path == path), None)

    @cached_property
    def messages(self) -> list[str]:
        """Every line of error text that the probes saw."""
        texts = [each.error for each in self.facts.stages if each.outcome == "failed"]
        texts += [*self.facts.live.warnings, *(probe.output for probe in self.facts.probes.values())]
        return [line.strip() for text in texts for line in (text or "").splitlines() if line.strip()]
