#include "output/reports/refusal.h"

#include "output/reports/names.h"

#define NAMES_LISTED_MAX 20
#define ENDING_SIZE 32

struct refusal refusal_begin(struct problem *problem, const char *where, const char *what,
                             const char *name) {
  char shown[128];
  name_escape(name, shown, sizeof shown);
  problem_set(problem, -ENOENT, "the %s has no %s \"%s\"; it has", where, what, shown);
  return (struct refusal){.problem = problem};
}

void refusal_list(struct refusal *refusal, const char *name) {
  char shown[128];
  name_escape(name, shown, sizeof shown);
  char *text = refusal->problem->text;
  size_t used = strlen(text), room = sizeof refusal->problem->text - used;
  if (refusal->left_out || refusal->listed == NAMES_LISTED_MAX ||
      strlen(shown) + ENDING_SIZE > room) {
    refusal->left_out++;
    return;
  }
  snprintf(text + used, room, "%s %s", refusal->listed ? "," : "", shown);
  refusal->listed++;
}

int refusal_end(struct refusal *refusal) {
  char *text = refusal->problem->text;
  size_t used = strlen(text), room = sizeof refusal->problem->text - used;
  if (refusal->left_out)
    snprintf(text + used, room, " and %zu more", refusal->left_out);
  else if (!refusal->listed)
    snprintf(text + used, room, " none");
  return -ENOENT;
}
