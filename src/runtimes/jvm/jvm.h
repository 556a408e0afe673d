/* Java frames, from a HotSpot JVM that was given no flag.
 *
 * When a sample reaches the JVM's generated code, its registers and the rest of its stack become a
 * query (query.h), and the sample waits. A job answers all of a JVM's queries that have gathered:
 * it walks each up to the next native frame (walk.h), reading what it has not cached from the
 * process. The job has the JVM's reader to itself meanwhile, so nothing is locked. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime_kind jvm_runtime;
