"""NVRTC and the driver, played by g++ and the CPU, so that the product's own kernels really run."""

import ctypes
import fcntl
import hashlib
import os
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

HEADER = Path(__file__).with_name("emulated.h")
SHARED_BYTES = 48 * 1024
REAL_CDLL = ctypes.CDLL


def built(source):
    """Kept from one worker to the next, since g++ takes seconds."""
    # The header has what the product spells in each vendor's own instructions.
    text = HEADER.read_text() + source.replace('#include "instructions.cuh"', "")
    folder = Path(tempfile.gettempdir(), f"gpuaccept-test-kernels-{os.getuid()}")
    folder.mkdir(exist_ok=True)
    library = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:20]}.so"
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            options = ["-std=c++17", "-O1", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-ffp-contract=off", "-w"]
            new = library.with_suffix(".new")
            # Some tests leave the product hardly any PATH.
            command, env = (
                ["g++", *options, "-x", "c++", "-", "-o", new],
                {"PATH": f"{os.environ['PATH']}:{os.defpath}"},
            )
            subprocess.run(command, input=text, text=True, env=env, check=True)
            new.replace(library)
    return library


def result(function):
    """Writes what the function returns through its first argument, and reports success."""

    def call(self, out, *args):
        out._obj.value = function(self, *args)
        return 0

    return call


class Library:
    """What torch's libcaffe2_nvrtc.so gives. A handle is a place in one list."""

    def __init__(self, card, charge=lambda seconds: None):
        self.card, self.charge, self.things, self.lock = card, charge, [None], threading.Lock()

    def keep(self, thing):
        self.things.append(thing)
        return len(self.things) - 1

    def succeed(self, *_):
        return 0

    nvrtcCompileProgram = nvrtcDestroyProgram = cuFuncSetAttribute = cuMemcpyDtoDAsync_v2 = succeed
    hiprtcCompileProgram = hiprtcDestroyProgram = hipMemcpyDtoDAsync = succeed

    @result
    def nvrtcCreateProgram(self, source, *_):
        if self.card.get("compiler_crashes"):
            os.kill(os.getpid(), signal.SIGSEGV)
        return self.keep(source)

    def nvrtcGetCUBINSize(self, program, size):
        size._obj.value = len(self.things[program.value])
        return 0

    def nvrtcGetCUBIN(self, program, buffer):
        buffer.value = self.things[program.value]
        return 0

    @result
    def cuModuleLoadData(self, code):
        library = REAL_CDLL(built(code.decode()))
        for name, usual in (("multiprocessors", 132), ("slow_multiprocessor", -1)):
            ctypes.c_int.in_dll(library, name).value = self.card.get(name, usual)
        return self.keep((library, code.decode()))

    @result
    def cuModuleGetFunction(self, module, name):
        library, source = self.things[module.value]
        return self.keep((library, library[name.decode()], "__syncthreads" in source))

    @result
    def cuDeviceGetAttribute(self, *_):
        return SHARED_BYTES

    def cuLaunchKernel(self, kernel, blocks, *rest):
        library, function, has_barriers = self.things[kernel.value]
        arguments = (ctypes.c_int64 * 9)(*(ctypes.c_int64.from_address(at).value for at in rest[-2]))
        # As the stand-in charges for the dot product of the plain path.
        self.charge(2e-5 * (function.__name__ in ("apply", "reduce_residual")))
        with self.lock:
            library.launch(function, blocks, arguments, has_barriers)
        return 0

    hiprtcCreateProgram, hiprtcGetCodeSize, hiprtcGetCode = nvrtcCreateProgram, nvrtcGetCUBINSize, nvrtcGetCUBIN
    hipModuleLoadData, hipModuleGetFunction, hipModuleLaunchKernel = (
        cuModuleLoadData,
        cuModuleGetFunction,
        cuLaunchKernel,
    )
