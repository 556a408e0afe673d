/* CPython's frames, woven into native stacks.
 *
 * A job reads each process's version, and enrols it with the copier and among the sleepers. From
 * then on its samples come with a chain of Python frames. One call of the interpreter's C function
 * runs a whole stretch of those, and keeps a record on the C stack, whose address the chain gives
 * as that stretch's anchor. So the native frame that holds an anchor is replaced by its stretch,
 * which takes no symbol and stays right when the two stacks are cut at different depths. */
#pragma once

#include "runtimes/runtime.h"

struct copier;

extern const struct runtime_kind python_runtime;

/* `shared` is what python_runtime.create made, and owns the result. NULL for NULL. */
struct copier *python_copier(void *shared);
