"""Debian's own programs, built without frame pointers, kept busy until they are killed."""
import random
import subprocess
from pathlib import Path

from harness.paths import SOURCE

PYTHON_WORK = r"""
import ast, json, pathlib, re, zlib
sources = sorted(pathlib.Path(ast.__file__).parent.glob("*.py"))
while True:
    for path in sources:
        text = path.read_text()
        names = [type(node).__name__ for node in ast.walk(ast.parse(text))]
        words = re.findall(r"\w+", text)
        zlib.compress(json.dumps([names, json.loads(json.dumps(words))]).encode())
"""


def python():
    return ["/usr/bin/python3", "-c", PYTHON_WORK]


def cc1_program():
    return subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()


def cc1_on_our_sources(directory):
    """One process after another, as in a build."""
    for source in (SOURCE / "src").glob("*/*.c"):
        output = Path(directory) / f"{source.parent.name}-{source.stem}.i"
        if source.parent.name in ("base", "kernel", "samples", "stacks") and not output.exists():
            subprocess.run(["gcc", "-E", "-D_GNU_SOURCE", f"-I{SOURCE}/src", source, "-o", output],
                           check=True)
    return ["sh", "-c", 'while :; do for i in "$1"/*.i; do "$0" -quiet -O2 -fpreprocessed "$i" '
            '-o /dev/null; done; done', cc1_program(), directory]


def cc1_on_arithmetic(directory, functions):
    """Generated loops, which keep the compiler in passes with very large frames."""
    pick = random.Random(1)
    source = Path(directory) / "generated.c"
    with open(source, "w") as out:
        for number in range(functions):
            out.write(f"long f{number}(long *a, long n, long x) {{ long s = 0, t = x;\n")
            for _ in range(pick.randint(3, 8)):
                a, b, c = (pick.randint(2, 99) for _ in range(3))
                out.write(f"for (long i = 0; i < n; i++) {{ s += a[i] * {a} ^ (t >> {b % 9});"
                          f" if (s % {c} == 1) t += a[i + {b}] / {a}; else a[i] = s - t; }}\n")
            callee = f" + f{pick.randrange(number)}(a, t, s)" if number else ""
            out.write(f"return s{callee}; }}\n")
    return [cc1_program(), "-quiet", "-O2", "-nostdinc", source, "-o", "/dev/null"]


def xz(program_to_pack="/usr/bin/python3"):
    return ["xz", "-6", "-T1", "-c", *[Path(program_to_pack).resolve()] * 200]


def redis_server(socket):
    return ["redis-server", "--port", "0", "--unixsocket", socket, "--save", "",
            "--logfile", "/dev/null"]


def redis_load(socket):
    return ["redis-benchmark", "-s", socket, "-P", "16", "-r", "100000", "-n", "200000", "-l", "-q",
            "-t", "set,get,incr,lpush,lpop,sadd,hset,zadd"]
