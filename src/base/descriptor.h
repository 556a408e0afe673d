/* collectd's plugins use select(), which fails from descriptor 1024 up, so the low numbers are
 * theirs and ours sit above. The soft limit rises as ours need it and no further, because
 * collectd's exec plugin closes every number up to that limit for each program that it starts. */
#pragma once

#include <stddef.h>

/* How many there can be: the hard limit. */
size_t descriptors_limit(void);
/* How many more descriptor_move_high can place. It visits every open descriptor. */
size_t descriptors_left(void);
/* For a child between fork and exec: returns to the soft limit that this process came with. */
void descriptors_restore_limit(void);

/* Takes a descriptor that will stay open, or the -1 of the call that failed to make one, and
 * returns its new number or a negative errno. Where the limit leaves no room from 1024 up, it
 * takes the upper half of what there is; when that is full too, -EMFILE. */
int descriptor_move_high(int fd);
