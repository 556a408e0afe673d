"""Debug files with nested inlined calls, from both compilers and in two versions of DWARF."""
import subprocess

SOURCE = """
volatile int sink;
namespace shop {
inline __attribute__((always_inline)) void inner(int n) { while (n--) { int m = n; sink += m; } }
struct Cart { static inline __attribute__((always_inline)) void outer() { inner(sink); sink++; } };
}
void host() { shop::Cart::outer(); if (sink) shop::inner(9); }
"""


def write_seeds(directory):
    for compiler, version in ("gcc", 4), ("gcc", 5), ("clang", 5):
        seed = directory / f"{compiler}-{version}"
        subprocess.run([compiler, "-O1", f"-gdwarf-{version}", "-nostdlib", "-static", "-xc++", "-",
                        "-o", seed, "-Wl,-e0,-N,-Ttext=0x10000,--build-id=none"], input=SOURCE,
                       text=True, check=True, stderr=subprocess.DEVNULL)
        subprocess.run(["objcopy", "--only-keep-debug", seed], check=True)
