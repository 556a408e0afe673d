/* The build-id of each file that a capture maps. Only a file with that id may give names. */
#pragma once

#include "base/cursor.h"
#include "base/intern.h"
#include "samples/record.h"

#define KERNEL_PATH "[kernel.kallsyms]"

struct build_ids {
  struct intern by_path;
};

void build_ids_init(struct build_ids *ids);
void build_ids_deinit(struct build_ids *ids);

/* Reads one build-id record, or a BUILD_ID feature, which is a row of them. */
int build_ids_read(struct build_ids *ids, struct cursor records);

/* Gives a mapping that has no build-id the one that the capture lists for its path. */
void build_ids_fill(const struct build_ids *ids, struct mapping_record *mapping);
/* perf calls the kernel's own mapping KERNEL_PATH followed by the name of a symbol. */
bool mapping_is_kernel_image(const struct mapping_record *mapping);
