/* Prints how the catalog encodes each name on standard input, one line for each, for tests in
 * Python. Arguments: [--cpu N] [--list FILE]... [--model FILE]... */
#include "counters/catalog.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void print_encoding(struct catalog *catalog, const char *name, int cpu) {
  struct sampling_event event;
  struct diagnosis why;
  if (catalog_sampling_event(catalog, name, cpu, &event, &why) < 0) {
    printf("%s %s\n", why.state == FEATURE_UNSUPPORTED ? "unsupported" : "broken", why.reason);
    return;
  }
  printf("ok type=%" PRIu32 " config=%#" PRIx64 " config1=%#" PRIx64 " user=%d kernel=%d "
         "precise=%u period=%" PRIu64 " auxiliary=%#" PRIx64 "\n",
         event.code.type, event.code.config, event.code.config1, !event.code.exclude_user,
         !event.code.exclude_kernel, event.precise_ip, event.suggested_period,
         event.needs_auxiliary ? event.auxiliary.config : 0);
}

int main(int argc, char **argv) {
  struct counter_options options = {0};
  struct catalog *catalog;
  int cpu = 0;
  for (int i = 1; i + 1 < argc; i += 2) {
    if (strcmp(argv[i], "--cpu") == 0)
      cpu = atoi(argv[i + 1]);
    else if (string_list_add(strcmp(argv[i], "--list") ? &options.models : &options.event_lists,
                             argv[i + 1]) < 0)
      return 1;
  }
  if (catalog_create(&options, &catalog) < 0)
    return 1;
  printf("%s\n%s\n", catalog_describe(catalog), catalog_ignored_files(catalog)->first.reason);
  for (char name[512]; fgets(name, sizeof name, stdin);) {
    name[strcspn(name, "\n")] = '\0';
    print_encoding(catalog, name, cpu);
  }
  catalog_destroy(catalog);
  string_list_deinit(&options.models);
  string_list_deinit(&options.event_lists);
  return 0;
}
