#include "cli/settings.h"

#include "base/log.h"
#include "config/check.h"

#include <errno.h>
#include <string.h>

int settings_read(const char *path, struct options *options, struct problem *problem) {
  struct config_findings findings = {0};
  int error = config_check_file(path, options, &findings, problem);
  for (size_t i = 0; i < findings.warnings.count; i++)
    log_message(LOG_LEVEL_WARNING, "warning: %s", findings.warnings.items[i]);
  if (error >= 0 && !findings.loaded && !findings.blocks)
    error = problem_set(problem, -ENOENT,
                        "%s has neither `LoadPlugin cpustall` nor a <Plugin cpustall> block", path);
  config_findings_deinit(&findings);
  return error;
}

int settings_use_socket(struct options *options, const char *socket) {
  char *copy = strdup(socket);
  if (!copy)
    return -ENOMEM;
  free(options->tasks.socket);
  options->tasks.socket = copy;
  options->tasks.enable = true;
  options->tasks.private_socket = true;
  return 0;
}
