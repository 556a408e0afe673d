/* collectd's plugins use select(), which fails from descriptor 1024 up, so the low numbers are
 * theirs and ours sit above. */
#pragma once

#include <stddef.h>

/* Raises the soft limit to the hard one. Call once at start. */
void descriptors_raise_limit(void);
size_t descriptors_limit(void);

/* Takes a descriptor that will stay open, or the -1 of the call that failed to make one, and
 * returns its new number or a negative errno. Where the limit leaves no room from 1024 up, it
 * takes the upper half of what there is; when that is full too, -EMFILE. */
int descriptor_move_high(int fd);
