"""NVRTC compiles for a GPU without one, and its assembler reports what each kernel needs."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from emulator.machine import kernel_names
from variants import programs

pytestmark = pytest.mark.slow
CUPY_OPTIONS = ("--std=c++17", "-ftz=true", "--device-as-default-execution-space")


def compile_for(architecture, source):
    """{kernel: (bytes of local memory, bytes spilled, registers)}"""
    nvrtc = pytest.importorskip("cupy").cuda.nvrtc
    # NVRTC's own cache of cubins would leave the log empty.
    uncached = ("--no-cache",) if nvrtc.getVersion() >= (12, 9) else ()
    options = (*CUPY_OPTIONS, f"-arch=sm_{architecture}", "--ptxas-options=-v", *uncached)
    program = nvrtc.createProgram(source, "program.cu", (), ())
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    log = nvrtc.getProgramLog(program)
    nvrtc.destroyProgram(program)
    report = (
        r"properties for (\w+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*\n"
        r".*Used (\d+) registers"
    )
    assert "warning" not in log, log
    return {name: tuple(map(int, sizes)) for name, *sizes in re.findall(report, log)}


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_every_cuda_kernel_compiles_and_stays_in_registers(architecture):
    sources = {name: program.source() for name, program in programs().items()}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        reports = list(pool.map(lambda text: compile_for(architecture, text), sources.values()))
    spilled = {}
    for (name, source), report in zip(sources.items(), reports, strict=True):
        assert sorted(report) == sorted(kernel_names(source)), name
        spilled |= {(name, kernel): needs for kernel, needs in report.items() if any(needs[:2])}
    assert not spilled


def test_a_cuda_kernel_that_spills_is_noticed():
    source = programs()["1-32-32-1 tanh float32"].source()
    cramped = source.replace("__launch_bounds__(THREADS, 1)", "__launch_bounds__(THREADS, 16)")
    assert compile_for("80", cramped)["pull_back"][1] > 0
