"""The code that knows about registers also compiles for the CPU that the tests are not on."""
import platform
import subprocess

import pytest

from harness.paths import SOURCE

OTHER = {"x86_64": "aarch64", "aarch64": "x86_64"}[platform.machine()]
ELF_MACHINE = {"x86_64": 62, "aarch64": 183}


@pytest.mark.parametrize("name", [
    "unwind/architecture", "unwind/rule", "stacks/unwinder", "symbolizer/cfi_rows",
    "symbolizer/elf_rows", "symbolizer/plt", "symbolizer/prologue", "symbolizer/start_code",
    "symbolizer/go_rows", "unwind/frame_chain"])
def test_it_cross_compiles(tmp_path, name):
    resources = subprocess.check_output(["clang", "-print-resource-dir"], text=True).strip()
    subprocess.run(["clang", f"--target={OTHER}-linux-gnu", "-nostdinc",
                    "-isystem", f"{resources}/include",
                    "-isystem", f"/usr/{OTHER}-linux-gnu/include", "-idirafter", "/usr/include",
                    "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", f"-I{SOURCE}/src",
                    "-c", SOURCE / f"src/{name}.c", "-o", tmp_path / "object"], check=True)
    assert (tmp_path / "object").read_bytes()[18] == ELF_MACHINE[OTHER]
