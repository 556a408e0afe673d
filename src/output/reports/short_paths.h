/* Shortens the paths of source files for a chart. */
#pragma once

#include "output/reports/charts.h"

/* Sets each bar's `short_file` to the end of its `file`: the folder and the name, and as many more
 * folders as it takes to tell it from the chart's other files. */
void short_paths_set(struct chart *chart);
