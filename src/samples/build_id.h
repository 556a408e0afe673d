/* GNU build-ids, by which a file or a kernel is known on any machine. */
#pragma once

#include "samples/record.h"

#define BUILD_ID_TEXT_SIZE (2 * BUILD_ID_MAX + 1)

/* Finds the build-id among ELF notes in our byte order. */
void build_id_from_notes(const void *notes, size_t size, struct file_identity *ret);
/* Leaves `ret` alone when the running kernel has none. */
void build_id_of_kernel(struct file_identity *ret);
bool build_ids_agree(const struct file_identity *a, const struct file_identity *b);
void build_id_format(const struct file_identity *identity, char ret[BUILD_ID_TEXT_SIZE]);
