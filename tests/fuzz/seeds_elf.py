"""Small libraries with each kind of table and symbol."""
import re
import subprocess

EI_PAD = 9
SOURCE = r"""
void outside(volatile char *);
static __attribute__((noinline)) int local(int n) {
  volatile char aligned[64] __attribute__((aligned(64))), variable[n];
  outside(aligned), outside(variable);
  return n;
}
static void release(int *n) { outside((char *)n); }
int mangled(int n) __asm__("_ZN4shop4CartIiE5totalEi");
int mangled(int n) {
  int held __attribute__((cleanup(release))) = n;
  return n ? local(n) + local(held + 1) : 0;
}
__asm__(".text; trampoline: .cfi_startproc; .cfi_signal_frame;"
        ".cfi_escape 0x0f,3,0x77,0x18,0x06, 0x10,16,2,0x77,8;"
        ".fill 32; .cfi_remember_state; .cfi_register 3,4; .fill 32; .cfi_restore_state;"
        ".fill 32; .cfi_endproc; bare: .fill 32");
"""


def write_seeds(directory):
    def run(*command, **options):
        subprocess.run(command, cwd=directory, check=True, **options)

    run("gcc", "-O2", "-fexceptions", "-shared", "-fPIC", "-nostdlib", "-xc", "-", "-o", "whole",
        "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,common-page-size=16,-z,norelro",
        input=SOURCE, text=True)
    run("objcopy", "--only-keep-debug", "whole", "symbols")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=symbols", "whole", "linked")
    run("xz", "--check=none", "-0", "symbols")
    run("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=symbols.xz", "whole", "packed")
    (directory / "symbols.xz").unlink()
    whole = (directory / "whole").read_bytes()
    (directory / "no_sections").write_bytes(
        whole[:40] + bytes(8) + whole[48:60] + bytes(4) + whole[64:])
    sections = subprocess.check_output(["readelf", "-SW", directory / "whole"], text=True)
    code = int(re.findall(r" \.plt +\w+ +\w+ (\w+)", sections)[0], 16)
    for seed in directory.iterdir():
        elf = seed.read_bytes()
        seed.write_bytes(elf[:EI_PAD] + code.to_bytes(2, "little") + elf[EI_PAD + 2:])
