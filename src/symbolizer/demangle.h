/* C++ and Rust names as their programmers wrote them, without parameter lists or hashes. */
#pragma once

#include "symbolizer/symbols.h"

/* Any other name is copied as it is. A result that does not fit is cut. */
void demangle(const char *name, char ret[SYMBOL_NAME_MAX]);
