/* What is left to the symbolizer if a file takes it over: it can read the descriptors that it was
 * given, answer on its sockets, and use a bounded amount of memory. */
#pragma once

#include <stddef.h>

/* In the range that systemd and Debian both leave unused, and that a container's user namespace
 * still maps. The user needs no account. */
#define SANDBOX_ID 65529

/* Closes every descriptor but the socket, becomes SANDBOX_ID if it may, drops all capabilities, and
 * refuses itself all but a few system calls. Call before any thread starts. */
int sandbox_enter(size_t max_address_space_bytes);
