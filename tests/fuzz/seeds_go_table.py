"""Tiny files with a table in each of Go's layouts; a real program is too large to mutate well."""
import subprocess

NAMES = ["main.main", "runtime.systemstack", "runtime.asyncPreempt", "runtime.sigreturn",
         "runtime.goexit"]
FLAGS = [0, 2, 0, 0, 1]


def assembly(new):
    """Each function pushes and sets the frame pointer, and has one inlined call."""
    functions = "".join(f"""
        function{i}: .long {16 * i}, name{i} - names, 0, 0, sizes - values, zero - values
        .long lines - values, 3, 0 {", 1" if new else ""}
        .byte 0, {flags}, 0, 4
        .long 0, 0, inlined - values, -1, -1, -1, 0
        """ for i, flags in enumerate(FLAGS))
    return f"""
        .text
        text: .rept {len(NAMES)}
        .byte 0x55, 0x48, 0x89, 0xe5, 0x90, 0x90, 0x48, 0x83, 0xc4, 8, 0xc3
        .fill 5, 1, 0xcc
        .endr
        end:
        .section .gopclntab, "a"
        .balign 8
        table: .long {0xfffffff0 + new}, 0x08010000
        .quad {len(NAMES)}, 1, 0, names - table, units - table, files - table, values - table
        .quad list - table
        names: {"; ".join(f'name{i}: .asciz "{name}"' for i, name in enumerate(NAMES))}
        units: .long 0
        files: .asciz "main.go"
        values: .byte 0
        sizes: .byte 2, 1, 16, 9, 15, 1, 0
        zero: .byte 2, 11, 0
        lines: .byte 20, 4, 2, 7, 0
        inlined: .byte 0, 4, 2, 2, 1, 5, 0
        list: {"; ".join(f".long {16 * i}, function{i} - list" for i in range(len(NAMES)))}
        .long end - text
        {functions}
        tree: .long {"0, 0, 1, 1" if new else "-1, 0, 1, 0, 1"}
        .section .noptrdata, "aw"
        .balign 8
        .quad table, names
        .fill 18, 8
        .quad text, end, text
        .fill {17 if new else 15}, 8
        .quad tree
        .fill 12, 8
        """


def write_seeds(directory):
    for name, new, kind in ("old", False, "-static"), ("new", True, "-shared"):
        subprocess.run(["gcc", "-nostdlib", kind, "-s", "-xassembler", "-", "-o", directory / name,
                        "-Wl,-e0,-z,noseparate-code,-z,max-page-size=16,-z,common-page-size=16",
                        "-Wl,-z,norelro,--build-id=none"], input=assembly(new), text=True,
                       check=True)
