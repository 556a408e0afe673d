#!/usr/bin/python3
"""How much faster LLVM's optimiser and code generator run once BOLT has our profile of them.

Links a compiler from Debian's static libraries, samples it on one part of our sources, rewrites it,
and times it on another part. Needs clang-14, llvm-14-dev and bolt-19; prints Markdown.
"""
import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.paths import CLI, SOURCE  # noqa: E402

# Optimises a bitcode file as -O2 does, and writes its object file to standard output.
DRIVER = """
#include <llvm-c/BitReader.h>
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>

int main(int argc, char **argv) {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  char *message;
  LLVMMemoryBufferRef bitcode, object;
  LLVMModuleRef module;
  LLVMTargetRef target;
  if (argc != 2 || LLVMCreateMemoryBufferWithContentsOfFile(argv[1], &bitcode, &message) ||
      LLVMParseBitcode2(bitcode, &module) ||
      LLVMGetTargetFromTriple(LLVMGetTarget(module), &target, &message))
    return 1;
  LLVMTargetMachineRef machine =
      LLVMCreateTargetMachine(target, LLVMGetTarget(module), "", "", LLVMCodeGenLevelDefault,
                              LLVMRelocPIC, LLVMCodeModelDefault);
  if (LLVMRunPasses(module, "default<O2>", machine, LLVMCreatePassBuilderOptions()) ||
      LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &message, &object))
    return 1;
  return fwrite(LLVMGetBufferStart(object), LLVMGetBufferSize(object), 1, stdout) != 1;
}
"""
SAMPLED_FOLDERS = ["base", "kernel", "samples", "profile", "config", "unwind"]
TIMED_FOLDERS = ["perfdata", "waits"]
FREQUENCY = 9999
# How often the compiler runs for each of our profiles.
SAMPLED_RUNS = {"few": 4, "many": 40}
# By its real path, beside which it finds its instrumentation library.
BOLT = "/usr/lib/llvm-19/bin/llvm-bolt"
FUNCTIONS = ["-reorder-functions=cdsort"]
EVERYTHING = [*FUNCTIONS, "-reorder-blocks=ext-tsp", "-split-functions"]
# Each with its profile and options. The last has nothing of ours, and shows what is to be had.
REWRITTEN = {
    "many-functions": ("many", FUNCTIONS),
    "many-everything": ("many", EVERYTHING),
    "few-everything": ("few", EVERYTHING),
    "exact-everything": ("exact", EVERYTHING),
}
# The control is the original again, so its speed-up is the noise.
PROGRAMS = {"original": "original", "control": "original", **{name: name for name in REWRITTEN}}


def run(*command, **options):
    print(*map(str, command[:6]), "...", file=sys.stderr)
    subprocess.run(command, check=True, stdout=sys.stderr, **options)


def llvm_config(*options):
    return subprocess.check_output(["llvm-config-14", *options], text=True).split()


def link_compiler(directory):
    (directory / "driver.c").write_text(DRIVER)
    libraries = llvm_config("--link-static", "--ldflags", "--libs", "--system-libs", "native",
                            "passes", "bitreader")
    run("gcc", "-O2", "driver.c", "-o", "original", *llvm_config("--cflags"), *libraries,
        "-lstdc++", "-Wl,--build-id,--emit-relocs,--as-needed", cwd=directory)


def make_bitcode(directory, name, folders):
    sources = [path for folder in folders for path in sorted((SOURCE / "src" / folder).glob("*.c"))]
    with tempfile.TemporaryDirectory() as parts:
        for number, source in enumerate(sources):
            subprocess.run(["clang-14", "-O2", "-Xclang", "-disable-llvm-passes", "-emit-llvm",
                            "-D_GNU_SOURCE", f"-I{SOURCE}/src", "-c", source,
                            "-o", f"{parts}/{number:03}.bc"], check=True)
        run("llvm-link-14", "-o", directory / name, *sorted(Path(parts).iterdir()))


def sample(directory, name):
    work = "./original sampled.bc >/dev/null;" * SAMPLED_RUNS[name]
    run(CLI, "run", "-F", str(FREQUENCY), "--stack-size", "8", "--save", f"{name}.snapshot",
        "-o", f"{name}.txt", "--", "sh", "-ec", work, cwd=directory)
    run(CLI, "report", f"{name}.snapshot", "--format", "bolt", "--binary", "original",
        "-o", f"{name}.fdata", cwd=directory)


def instrument(directory):
    run(BOLT, "original", "-instrument", f"-instrumentation-file={directory}/exact.fdata",
        "-o", "instrumented", cwd=directory)
    run("sh", "-ec", "./instrumented sampled.bc >/dev/null", cwd=directory)


def prepare(directory):
    link_compiler(directory)
    make_bitcode(directory, "sampled.bc", SAMPLED_FOLDERS)
    make_bitcode(directory, "timed.bc", TIMED_FOLDERS)
    for name in SAMPLED_RUNS:
        sample(directory, name)
    instrument(directory)
    for name, (profile, options) in REWRITTEN.items():
        run(BOLT, "original", "-data", f"{profile}.fdata", "-o", name, *options, cwd=directory)
    (directory / "prepared").touch()


def start(directory, name):
    with open(directory / f"{name}.o", "wb") as output:
        return subprocess.Popen([directory / f"{name}.fresh", directory / "timed.bc"],
                                stdout=output)


def cpu_seconds(process):
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{process.args[0]} failed")
    return usage.ru_utime + usage.ru_stime


def time_round(directory, together):
    """How a file happens to lie in the page cache is worth a few percent, so each is made anew."""
    order = random.sample(list(PROGRAMS), len(PROGRAMS))
    for name in order:
        (directory / f"{name}.fresh").unlink(missing_ok=True)
        shutil.copy(directory / PROGRAMS[name], directory / f"{name}.fresh")
    if together:
        processes = {name: start(directory, name) for name in order}
        seconds = {name: cpu_seconds(process) for name, process in processes.items()}
    else:
        seconds = {name: cpu_seconds(start(directory, name)) for name in order}
    expected = (directory / "original.o").read_bytes()
    for name in order:
        if (directory / f"{name}.o").read_bytes() != expected or expected[:4] != b"\x7fELF":
            sys.exit(f"{name} wrote another object file than the original did")
    return seconds


def show(rounds):
    print("| Compiler | Median CPU s | Speed-up, median | Least | Most | Rounds faster |")
    print("|---" * 6 + "|")
    for name in PROGRAMS:
        gains = [100 * (seconds["original"] / seconds[name] - 1) for seconds in rounds]
        print(f"| {name} | {statistics.median(seconds[name] for seconds in rounds):.3f} "
              f"| {statistics.median(gains):+.1f}% | {min(gains):+.1f}% | {max(gains):+.1f}% "
              f"| {sum(gain > 0 for gain in gains)} of {len(gains)} |")
    print(f"\nEvery object file was identical. Load average: {os.getloadavg()[0]:.1f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=100, help="for the timed rounds")
    parser.add_argument("--together", action="store_true",
                        help="run each round's compilers at once on one CPU, so that a busy "
                             "machine slows them alike")
    parser.add_argument("--directory", type=Path,
                        help="keep the compilers here, and only time those that are there already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        directory = (options.directory or Path(temporary)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        if not (directory / "prepared").exists():
            prepare(directory)
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        rounds, end = [], time.monotonic() + options.seconds
        while time.monotonic() < end or not rounds:
            rounds.append(time_round(directory, options.together))
        show(rounds)


if __name__ == "__main__":
    main()
