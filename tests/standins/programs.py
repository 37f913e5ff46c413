"""nccl-tests, mpirun and HPCG, as programs: `programs.py NAME QUIRKS ARGS...`."""

import json
import os
import sys
import time
from pathlib import Path


def install(folder, names, **quirks):
    folder.mkdir(exist_ok=True)
    for name in names:
        command = f'"{sys.executable}" -SI "{__file__}" {name} \'{json.dumps(quirks)}\' "$@"'
        (folder / name).write_text(f"#!/bin/sh\nexec {command}\n")
        (folder / name).chmod(0o755)
    return folder


def nccl_tests(name, quirks, args):
    if args == ["--help"]:
        return print("USAGE: [-g,--ngpus]", "" if quirks.get("old") else "[-N,--run_cycles]")
    flags = {flag: int(value) for flag, value in zip(args[::2], args[1::2], strict=True)}
    print(f"# nThread 1 nGpus {flags['-g']} validation: {flags['-c']}")
    for rank, uuid in enumerate(os.environ["CUDA_VISIBLE_DEVICES"].split(",")[: quirks.get("ranks")]):
        print(f"#  Rank {rank:2} Group  0 Pid 1 on node device {rank} [{uuid}] stand-in")
    print("#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong", flush=True)
    time.sleep(quirks.get("hangs_for", 0))
    for cycle in range(flags.get("-N", 1)):
        size = flags["-b"]
        while size <= min(flags["-e"], quirks.get("largest", 2**40)):
            rate, wrong = quirks.get("rates", [470, 460, 480])[cycle], quirks.get("wrong", 0)
            print(f"{size - 16} {size // 4} float sum -1 ", f" {size / rate / 1e3:.2f} {rate / 2} {rate} {wrong}" * 2)
            size *= flags["-f"]
    if not quirks.get("cut"):
        print(
            f"# Out of bounds values : {'1 FAILED' if quirks.get('wrong') == 3 else '0 OK'}\n# Avg bus bandwidth    : 1"
        )
    return None


def mpirun(_name, _quirks, args):
    os.execve(args[2], args[2:], os.environ | {"RANKS": args[1]})


def xhpcg(_name, quirks, _args):
    ranks, (_, _, sides, _) = int(os.environ["RANKS"]), Path("hpcg.dat").read_text().splitlines()
    assert (sides, os.environ["CUDA_VISIBLE_DEVICES"].count("GPU-")) == ("16 16 16", ranks)
    rating = f"VALID with a GFLOP/s rating of={500 * ranks ** quirks.get('exponent', 0.9)}"
    Path("HPCG-Benchmark_3.1_2026-01-05_08-00-00.txt").write_text(
        f"Machine Summary::Distributed Processes={quirks.get('processes', ranks)}\n"
        f"Final Summary::HPCG result is{'=INVALID.' if quirks.get('invalid_on') == ranks else ' ' + rating}\n"
    )


if __name__ == "__main__":
    name, quirks, *args = sys.argv[1:]
    (nccl_tests if name.endswith("_perf") else globals()[name])(name, json.loads(quirks), args)
