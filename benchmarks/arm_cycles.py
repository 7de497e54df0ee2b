"""Estimate the kernels' cycles on Arm cores: `python -m benchmarks.arm_cycles`. See docs/arm.md.

QEMU lists the instructions that a real call runs, and llvm-mca times that list on its model of a core.
"""

import os
import pickle
import re
import subprocess
from collections import Counter
from pathlib import Path

import click

from benchmarks.arm_calls import GROUPS

ROOT = Path(__file__).parents[1]
ARM = ROOT / "build/arm"  # as `scripts/test-arm` leaves it
# LLVM has no model of the A76's own. Neoverse N1 is the same core, made for servers.
CORES = {"A55": "cortex-a55", "A76": "neoverse-n1"}
_GUEST = """
import ctypes, os, pickle, sys
ctypes.CDLL(sys.argv[1])
mapped = next(line for line in open("/proc/self/maps") if os.path.realpath(sys.argv[1]) in line)
print(mapped.split("-")[0], file=sys.stderr)
for call in pickle.load(sys.stdin.buffer):
    call()
    print("done", file=sys.stderr)
"""
_STRETCHES, _STRETCH = 61, 400
_READ = ["ldp q0, q1, [x0]", "ldp q2, q3, [x0, #32]"]


def _instructions(library):
    """By address, each with the exported kernel that it follows. No branch keeps its target."""
    command = ["llvm-objdump", "--disassemble", "--no-show-raw-insn", "--mattr=+dotprod", library]
    listed, kernel = {}, ""
    for line in subprocess.check_output(command, text=True).splitlines():
        if heading := re.fullmatch(r"\w+ <boxdecode_(\w+)>:", line):
            kernel = heading[1]
        elif found := re.match(r" *(\w+):\s+([^/]+)", line):
            listed[int(found[1], 16)] = kernel, re.sub(r"0x\w+ <.*", ".", found[2])
    return listed


def _emulated(library, calls=(), flags=()):
    """The lines of the emulator's log, with the guest's marks among them."""
    root = ARM / "sysroot"
    command = ["qemu-aarch64", "-cpu", "neoverse-n1", "-R", "64G", *flags]  # -R fixes the addresses.
    command += ["-L", root / "aarch64-conda-linux-gnu/sysroot", root / "bin/python3", "-sc", _GUEST, library]
    settings = {"PYTHONPATH": f"{ARM}/wheel:{root}/wheels", "BOXDECODE_CPU": library.stem}
    settings |= {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
    guest = subprocess.run(command, input=pickle.dumps(calls), env=os.environ | settings, capture_output=True)
    if guest.returncode:
        raise SystemExit(guest.stderr[-2000:].decode())
    return guest.stderr.decode().splitlines()


def _traces(library, size, calls):
    """The blocks that each call ran. A block is a list of addresses."""
    (start,) = _emulated(library)
    base, blocks, ran = int(start, 16), {}, []
    flags = ["-d", "in_asm,exec,nochain", "-dfilter", f"{base:#x}+{size:#x}"]
    lines = _emulated(library, calls, flags)
    if start not in lines:
        raise SystemExit("the library moved between two runs")
    for line in lines:
        if line.startswith("Trace"):
            ran.append(blocks[int(line.split("/")[1], 16) - base])
        elif line.startswith("IN:"):
            block = []
        elif line.startswith("0x"):
            block.append(int(line.split(":")[0], 16) - base)
            blocks[block[0]] = block
        elif line == "done":
            yield ran
            ran = []


def _cycles(instructions, core):
    """llvm-mca is slow, so it gets evenly spaced stretches of a long list."""
    step = max(len(instructions) // _STRETCHES, _STRETCH)
    sample = [text for at in range(0, len(instructions), step) for text in instructions[at : at + _STRETCH]]
    command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={core}", "-iterations=1", "-call-latency=1"]
    command += ["-all-views=false", "-summary-view"]
    report = subprocess.run(command, input="\n".join(sample), capture_output=True, text=True)
    if report.returncode:
        raise SystemExit(report.stderr[:2000])
    return int(re.search(r"Total Cycles: +(\d+)", report.stdout)[1]) * len(instructions) / len(sample)


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(GROUPS))
@click.option("--variant", type=click.Choice(["dotprod", "baseline"]), default="dotprod", show_default=True)
@click.option("--hottest", default=0, help="Also print this many of each call's busiest blocks.")
def main(groups, variant, hottest):
    """Print instructions and cycles for each byte, or for each box of NMS. With no GROUPS, run them all."""
    library = ARM / f"wheel/boxdecode/compiled/{variant}.so"
    listed = _instructions(library)

    def row(name, instructions, units):
        counts = [len(instructions), *(_cycles(instructions, core) for core in CORES.values())]
        print(f"| {name} |", *(f"{count / units:.3f} |" for count in counts), flush=True)

    print("| | Instructions |", *(f"{name} |" for name in CORES))
    row("loads alone", _READ * 1000, 64_000)
    cases = [(group, *case) for group in groups or GROUPS for case in GROUPS[group]()]
    traces = _traces(library, max(listed) + 4, [call for *_, call in cases])
    for (group, name, kernel, units, _), trace in zip(cases, traces, strict=True):
        blocks = [block for block in trace if listed[block[0]][0].startswith(kernel)]
        row(f"{group}, {name}", [listed[at][1] for block in blocks for at in block], units)
        by_start = {block[0]: block for block in blocks}
        starts = [block[0] for block in blocks for _ in block]
        for start, count in Counter(starts).most_common(hottest):
            print(f"{count / len(starts):.0%} of its instructions:")
            print(*(f"    {listed[at][1]}" for at in by_start[start]), sep="\n")


if __name__ == "__main__":
    main()
