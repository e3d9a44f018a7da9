"""Runs a Linux interpreter on a CPU that QEMU plays. That needs neither root nor binfmt_misc."""

import re
import shutil
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from conformance.core.errors import SuiteError, unknown
from conformance.core.platform import ARM64, Platform
from conformance.core.storage import cache_dir
from conformance.environments import conda, steps
from conformance.environments.host import own_platform
from conformance.worker.system_packages import QEMU

_ARM_QEMU = "qemu-execve-aarch64"
_ARM_RELEASE = "10.2.2"
"""Debian 12's QEMU 7.2 shows the host's /proc/cpuinfo to an ARM64 program, on which onnxruntime dies."""
ARM_PACKAGES = (f"{_ARM_QEMU}=={_ARM_RELEASE}", "sysroot_linux-aarch64==2.34")
ARM_OPTIONS = ("-R", "0x4000000000")
"""This gives the program 256 GiB of addresses of its own. Among QEMU's, its heap cannot grow, and glibc may abort."""
_GATHER_PROBE = """
import ctypes, mmap
code = mmap.mmap(-1, 64, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
code.write(bytes.fromhex("c5f176c9 c5d972d11f c5f9efc0 c4e2719004a7 c5f97ec0 c3"))
gather = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(ctypes.addressof(ctypes.c_char.from_buffer(code)))
print(gather((ctypes.c_int * 2)(0, 1)))
"""
"""This prints item 1 of the table (0, 1), fetched by `vpgatherdd` with its index in the register xmm4."""


def _arm_programs() -> tuple[str, ...]:
    """Returns conda-forge's QEMU with its options, one for ARM64's C library. It is installed on first use."""
    folder = cache_dir() / f"qemu-{_ARM_RELEASE}"
    prefix = folder / "prefix"

    def install() -> None:
        steps.say(f"installing QEMU {_ARM_RELEASE} in {folder}")
        conda.install("QEMU", ARM_PACKAGES, own_platform(), prefix)

    steps.build_once(folder, install, needs=prefix / "bin" / _ARM_QEMU)
    return str(prefix / "bin" / _ARM_QEMU), *ARM_OPTIONS, "-L", str(prefix / "aarch64-conda-linux-gnu" / "sysroot")


def _emulator(machine: str) -> tuple[str, ...]:
    if machine == ARM64 != own_platform().machine:
        return _arm_programs()
    name = "qemu-aarch64" if machine == ARM64 else "qemu-x86_64"
    if found := shutil.which(f"{name}-static") or shutil.which(name):
        return (found,)
    raise SuiteError(f"--cpu needs QEMU's {name}, which is missing. {QEMU.advice()}")


@cache
def _models(program: str) -> list[str]:
    listed = steps.attempt([program, "-cpu", "help"], Path("/")).stdout.partition("Recognized CPUID")[0]
    return re.findall(r"(?m)^(?:x86 |  )(\S+)", listed)


def prepare(platform: Platform) -> tuple[Platform, tuple[str, ...]]:
    """Returns the platform with QEMU's own spelling of its CPU, and the words that go before the interpreter."""
    emulator = _emulator(platform.machine)
    models = _models(emulator[0])
    if model := next((name for name in models if name.lower() == platform.cpu.lower()), None):
        return replace(platform, cpu=model), (*emulator, "-cpu", model)
    if platform.machine != ARM64 and platform.cpu.lower().startswith(("cortex", "neoverse")):
        raise SuiteError(f"--cpu {platform.cpu} is an ARM64 CPU: add --env arm64-linux")
    raise unknown(f"{platform.machine} CPU of QEMU", platform.cpu, models)


def misjudged(platform: Platform, emulator: tuple[str, ...]) -> dict[str, str]:
    """Returns the importers to which this QEMU would give wrong answers of its own, each with the reason.

    QEMU's issue 2474 makes OpenVINO's Tanh, Gelu and LSTM wrong. A CPU without AVX2 dies of the probe, and is safe.
    """
    if platform.machine == ARM64:
        return {}
    probe = ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", *emulator, sys.executable, "-ISc", _GATHER_PROBE]
    ran = steps.attempt(probe, Path("/"))
    reason = "this QEMU gets AVX2's gather instruction wrong, which its kernels use. Put QEMU 9.1 or later on PATH"
    return {"openvino": reason} if ran.returncode == 0 and ran.stdout.strip() != "1" else {}
