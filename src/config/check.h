/* Reads a collectd.conf as collectd would, and puts our blocks to the plugin's own rules. */
#pragma once

#include "base/problem.h"
#include "config/options.h"

/* All zero is empty. */
struct config_findings {
  bool loaded;   /* by LoadPlugin or AutoLoadPlugin */
  size_t blocks; /* <Plugin cpustall> */
  /* collectd's own settings; NULL and 0 where the file leaves them out. */
  char *base_dir;
  double interval_s; /* the plugin's own, where <LoadPlugin> has one */
  /* What collectd accepts but the writer cannot have meant, each as "FILE:LINE: ...". */
  struct string_list warnings;
};

void config_findings_deinit(struct config_findings *findings);

/* Follows Include, and adds the blocks to `options`. The first mistake ends it, with
 * "FILE:LINE: ..." in `problem`. The caller releases `*ret` either way. */
int config_check_file(const char *path, struct options *options, struct config_findings *ret,
                      struct problem *problem);
