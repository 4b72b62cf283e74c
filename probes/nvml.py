"""The NVML probe: what the driver says about each GPU. NVML ignores CUDA_VISIBLE_DEVICES."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
import time
from typing import Any

from .channel import Channel
from .pci import bus_id

MIB = 1 << 20
NOT_FOUND, INSUFFICIENT_SIZE, FUNCTION_NOT_FOUND, UNKNOWN = 6, 7, 13, 999
# No power cable, no interrupts, off the bus, reset required, and the UNKNOWN that many drivers give for those.
LOST_CODES = (8, 11, 15, 16, UNKNOWN)
NOT_AVAILABLE = 2**64 - 1
VGPU_GUEST = 2
COMPUTE_MODES = {0: "default", 1: "exclusive", 2: "prohibited", 3: "exclusive"}
DRIVER_MODELS = {0: "wddm", 1: "tcc", 2: "mcdm"}
HARDWARE_SLOWDOWN, CLOCK_CHANGE_S = 0x8, 0.2
THROTTLE_REASONS = {
    0x4: "power-cap",
    HARDWARE_SLOWDOWN: "hardware-slowdown",
    0x20: "software-thermal",
    0x40: "hardware-thermal",
    0x80: "power-brake",
}


class ProcessInfo(ctypes.Structure):
    """nvmlProcessInfo_v1_t. Later versions need newer drivers, and one changed its size within branch 535."""

    _fields_ = (("pid", ctypes.c_uint), ("usedGpuMemory", ctypes.c_ulonglong))


class Nvml:
    """pynvml, with every failed query turned into None."""

    def __init__(self, path: str) -> None:
        # By path, because the patient may have no pynvml, or the deprecated package of that name.
        spec = importlib.util.spec_from_file_location("_envdoctor_pynvml", path)
        assert spec is not None and spec.loader is not None
        self.api: Any = importlib.util.module_from_spec(spec)
        sys.modules[spec.name] = self.api
        spec.loader.exec_module(self.api)
        self.last_error = 0

    def start(self) -> int:
        """Starts NVML, and returns its status code."""
        self.ask("Init")
        return self.last_error

    def ask(self, function: str, *arguments: Any) -> Any:
        self.last_error = 0
        try:
            answer = getattr(self.api, "nvml" + function)(*arguments)
        except self.api.NVMLError as error:
            self.last_error = error.value
            return None
        except Exception:  # bindings older or newer than the driver; WSL's garbled names under driver 555
            self.last_error = FUNCTION_NOT_FOUND
            return None
        return _text(answer)

    def call(self, function: str, *arguments: Any) -> int:
        """The status of a call past the bindings, each release of which knows only one version of a function."""
        try:
            return int(getattr(self.api.nvmlLib, "nvml" + function)(*arguments))
        except AttributeError:
            return FUNCTION_NOT_FOUND

    def first(self, functions: tuple[str, ...], *arguments: Any) -> Any:
        """The answer of the first function that this driver has."""
        answers = (self.ask(name, *arguments) for name in functions)
        return next((answer for answer in answers if answer is not None), None)

    def memory(self, gpu: Any) -> dict[str, Any]:
        """Returns a GPU's memory.

        Empty for a GPU with no memory of its own, and for a MIG parent that the user may not inspect.
        """
        memory = self.ask("DeviceGetMemoryInfo", gpu)
        if not memory or not memory.total:
            return {}
        free = memory.free
        # Where the GPU is a NUMA node, as beside Grace, the kernel's page cache counts as used.
        node = ctypes.c_int(-1)
        if self.call("DeviceGetNumaNodeId", gpu, ctypes.byref(node)) == 0 and node.value >= 0:
            held = (self._running("Compute", gpu) or {}).values()
            free = max(free, memory.total - sum(filter(None, held)))
        return {"memory_mib": memory.total // MIB, "free_mib": free // MIB}

    def link(self, gpu: Any) -> dict[str, Any]:
        return {
            "gen": self.ask("DeviceGetCurrPcieLinkGeneration", gpu),
            "width": self.ask("DeviceGetCurrPcieLinkWidth", gpu),
            "max_gen": self.ask("DeviceGetMaxPcieLinkGeneration", gpu),
            "max_width": self.ask("DeviceGetMaxPcieLinkWidth", gpu),
        }

    def throttle(self, gpu: Any) -> list[str] | None:
        functions = ("DeviceGetCurrentClocksEventReasons", "DeviceGetCurrentClocksThrottleReasons")
        mask = self.first(functions, gpu)
        if mask and mask & HARDWARE_SLOWDOWN:  # it also shows while the clocks change, as when a GPU wakes
            time.sleep(CLOCK_CHANGE_S)
            mask = self.first(functions, gpu)
        return None if mask is None else [name for bit, name in THROTTLE_REASONS.items() if mask & bit]

    def _running(self, kind: str, gpu: Any) -> dict[int, int | None] | None:
        """The bytes that each process holds. Under WDDM only Windows knows them."""
        function, count = f"DeviceGet{kind}RunningProcesses", ctypes.c_uint(0)
        status = self.call(function, gpu, ctypes.byref(count), None)
        if status == 0:
            return {}
        rows = None
        if status == INSUFFICIENT_SIZE:
            count.value = 2 * count.value + 8  # more may start meanwhile
            table = (ProcessInfo * count.value)()
            rows = None if self.call(function, gpu, ctypes.byref(count), table) else table[: count.value]
        if rows is None:
            rows = self.ask(function, gpu)
        if rows is None:
            return None
        return {row.pid: None if row.usedGpuMemory == NOT_AVAILABLE else row.usedGpuMemory for row in rows}

    def _program(self, pid: int) -> str | None:
        buffer = ctypes.create_string_buffer(1024)  # on Windows in the ANSI code page, which the bindings refuse
        failed = self.call("SystemGetProcessName", pid, buffer, len(buffer))
        encoding = "mbcs" if sys.platform == "win32" else "utf-8"
        return None if failed else program_name(buffer.value.decode(encoding, "replace"))

    def processes(self, gpu: Any) -> list[dict[str, Any]] | None:
        compute = self._running("Compute", gpu)
        if compute is None:
            return None
        held = {**(self._running("Graphics", gpu) or {}), **compute}
        return [
            {
                "pid": pid,
                "program": self._program(pid),
                "memory_mib": size // MIB if size else None,
                "compute": pid in compute,
            }
            for pid, size in sorted(held.items(), key=lambda item: -(item[1] or 0))[:8]
        ]

    def mig_instances(self, gpu: Any) -> int | None:
        """Returns the number of MIG instances, or None if MIG is off or NVML will not say."""
        mode = self.ask("DeviceGetMigMode", gpu)
        if not mode or not mode[0]:
            return None
        statuses = []
        for slot in range(self.ask("DeviceGetMaxMigDeviceCount", gpu) or 0):
            self.ask("DeviceGetMigDeviceHandleByIndex", gpu, slot)
            statuses.append(self.last_error)
        return statuses.count(0) if 0 in statuses or set(statuses) == {NOT_FOUND} else None

    def driver_model(self, gpu: Any) -> str | None:
        """Returns the driver model, such as WDDM. Only Windows has them, and WSL shows that of its Windows."""
        current, pending = ctypes.c_uint(), ctypes.c_uint()
        for function in ("DeviceGetDriverModel_v2", "DeviceGetDriverModel"):
            if self.call(function, gpu, ctypes.byref(current), ctypes.byref(pending)) == 0:
                return DRIVER_MODELS.get(current.value)
        return None

    def vgpu_licensed(self, gpu: Any) -> bool | None:
        """Returns whether a virtual GPU has its licence, or None for a GPU that needs none."""
        guest = self.ask("DeviceGetVirtualizationMode", gpu) == VGPU_GUEST
        grid = self.ask("DeviceGetGridLicensableFeatures", gpu) if guest else None
        if not grid or not grid.isGridLicenseSupported or not grid.licensableFeaturesCount:
            return None
        return any(feature.featureState for feature in grid.gridLicensableFeatures[: grid.licensableFeaturesCount])

    def describe(self, index: int) -> dict[str, Any]:
        gpu = self.ask("DeviceGetHandleByIndex", index)
        name = None if gpu is None else self.ask("DeviceGetName", gpu)
        if gpu is None or self.last_error in LOST_CODES:
            return {"index": index, "lost": self.last_error in LOST_CODES, "nvml_status": self.last_error}
        capability = self.ask("DeviceGetCudaComputeCapability", gpu)
        pci = self.ask("DeviceGetPciInfo", gpu)
        remapped = self.ask("DeviceGetRemappedRows", gpu)
        utilization = self.ask("DeviceGetUtilizationRates", gpu)
        return dict(
            self.memory(gpu),
            index=index,
            lost=False,
            name=name,
            uuid=self.ask("DeviceGetUUID", gpu),
            capability=f"{capability[0]}.{capability[1]}" if capability else None,
            bus_id=bus_id(_text(pci.busId)) if pci else None,
            pci_id=f"{pci.pciDeviceId >> 16:04x}" if pci and pci.pciDeviceId else None,
            processes=self.processes(gpu),
            compute_mode=COMPUTE_MODES.get(self.ask("DeviceGetComputeMode", gpu)),
            persistence=_flag(self.ask("DeviceGetPersistenceMode", gpu)),
            display=_flag(self.ask("DeviceGetDisplayActive", gpu)),
            mig_instances=self.mig_instances(gpu),
            driver_model=self.driver_model(gpu),
            vgpu_licensed=self.vgpu_licensed(gpu),
            link=self.link(gpu),
            throttle=self.throttle(gpu),
            temperature_c=self.first(("DeviceGetTemperature", "DeviceGetTemperatureV"), gpu, 0),
            clock_mhz=self.ask("DeviceGetClockInfo", gpu, 1),
            max_clock_mhz=self.ask("DeviceGetMaxClockInfo", gpu, 1),
            utilization=utilization.gpu if utilization else None,
            ecc_uncorrected=self.ask("DeviceGetTotalEccErrors", gpu, 1, 0),  # uncorrected, since the driver loaded
            remap_pending=_flag(remapped[2] if remapped else self.ask("DeviceGetRetiredPagesPendingStatus", gpu)),
            remap_failed=_flag(remapped[3] if remapped else None),
        )


def program_name(command: str) -> str | None:
    """Returns a process's name, without its folder and arguments, which are someone else's business."""
    path = command if command.lower().endswith(".exe") else command.split(" -")[0]
    return os.path.basename(path.replace("\\", "/"))[:40] or None


def _text(value: Any) -> Any:
    """Bindings before 11.515 answer in bytes. As in later ones, bytes that are not text are no answer."""
    try:
        return value.decode("utf-8") if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return None


def _flag(value: int | None) -> bool | None:
    return None if value is None else bool(value)


def run(channel: Channel, options: dict[str, Any]) -> None:
    nvml = Nvml(options["pynvml"])
    status = None
    with channel.stage("nvml-init"):
        status = nvml.start()
        channel.facts(driver={"nvml_status": status})
    if status != 0:
        return
    with channel.stage("nvml-query"):
        cuda = nvml.ask("SystemGetCudaDriverVersion")
        version = nvml.ask("SystemGetDriverVersion")
        channel.facts(driver={"version": version, "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None})
        count = nvml.ask("DeviceGetCount")
        if count is not None:
            channel.facts(gpus=[nvml.describe(index) for index in range(count)])
