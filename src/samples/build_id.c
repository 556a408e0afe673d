#include "samples/build_id.h"

#include "base/cursor.h"
#include "base/file.h"

#include <elf.h>

void build_id_from_notes(const void *notes, size_t size, struct file_identity *ret) {
  struct cursor cursor = cursor_over(notes, size);
  while (cursor.left && !cursor.overrun) {
    Elf64_Nhdr note;
    cursor_copy(&cursor, &note, sizeof note);
    const char *name = cursor_take(&cursor, (note.n_namesz + UINT64_C(3)) / 4, 4);
    const void *id = cursor_take(&cursor, (note.n_descsz + UINT64_C(3)) / 4, 4);
    if (name && id && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
        !memcmp(name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) && !ret->build_id_size) {
      ret->build_id_size = SMALLER(note.n_descsz, (uint32_t)BUILD_ID_MAX);
      memcpy(ret->build_id, id, ret->build_id_size);
    }
  }
}

/* Older perf.data files pad a short id with zeros, so the sizes need not agree. */
bool build_ids_agree(const struct file_identity *a, const struct file_identity *b) {
  return a->build_id_size && b->build_id_size && !memcmp(a->build_id, b->build_id, BUILD_ID_MAX);
}

void build_id_format(const struct file_identity *identity, char ret[BUILD_ID_TEXT_SIZE]) {
  static const char digits[] = "0123456789abcdef";
  for (uint32_t i = 0; i < identity->build_id_size; i++) {
    *ret++ = digits[identity->build_id[i] >> 4];
    *ret++ = digits[identity->build_id[i] & 15];
  }
  *ret = '\0';
}

void build_id_of_kernel(struct file_identity *ret) {
  CLEANUP_FREE char *notes = NULL;
  size_t size;
  if (file_read("/sys/kernel/notes", 64 * KIB, &notes, &size) == 0)
    build_id_from_notes(notes, size, ret);
}
