#include "tasks/collector/measure.h"

#include "base/util.h"
#include "tasks/collector/handles.h"
#include "tasks/collector/link.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define NAME_CACHE_PROBES 4

/* Never by its bare address, which differs from run to run. */
static void describe_function(char *ret, size_t size, const char *domain, const void *function) {
  Dl_info found;
  if (!function || !dladdr(function, &found) || !found.dli_fname)
    snprintf(ret, size, "%s.unnamed", domain);
  else if (found.dli_sname && found.dli_saddr == function)
    snprintf(ret, size, "%s.%s", domain, found.dli_sname);
  else
    snprintf(ret, size, "%s.%s+0x%tx", domain, basename(found.dli_fname),
             (const char *)function - (const char *)found.dli_fbase);
}

static uint8_t look_up_name(struct store *store, const struct itt_domain *domain,
                            enum subject_kind kind, const void *subject) {
  char text[REGION_NAME_SIZE];
  const char *domain_text = domain && domain->name ? domain->name : "unnamed";
  const struct itt_string *string = subject;
  if (domain_text == handles_surplus_text ||
      (kind == SUBJECT_STRING && string && string->text == handles_surplus_text))
    return REGION_OTHER_TASK;
  if (kind == SUBJECT_FUNCTION)
    describe_function(text, sizeof text, domain_text, subject);
  else
    snprintf(text, sizeof text, "%s.%s", domain_text,
             string && string->text ? string->text : "unnamed");
  return store_name(store, text);
}

uint8_t measure_new_name(struct thread *thread, size_t slot, const struct itt_domain *domain,
                         enum subject_kind kind, const void *subject) {
  uint32_t load_count = process_load_count;
  struct cached_name *victim = &thread->names[slot];
  for (size_t i = 0; i < NAME_CACHE_PROBES; i++) {
    struct cached_name *cached = &thread->names[(slot + i) % ARRAY_LENGTH(thread->names)];
    if (measure_is_cached(cached, domain, subject))
      return cached->name;
    if (cached->load_count != load_count && victim->load_count == load_count)
      victim = cached;
  }
  uint8_t name = look_up_name(thread->store, domain, kind, subject);
  *victim = (struct cached_name){domain, subject, load_count, name};
  return name;
}

/* Times that come with no clock should be from __itt_get_timestamp. Where the program's times
 * cannot be used, those of its two calls are. */
uint64_t measure_given_duration_ns(const struct moment *began, const struct moment *ended) {
  const struct itt_clock *clock = ended->clock;
  bool usable = began->clock == clock && began->ticks <= ended->ticks &&
                (clock ? clock->info.frequency : began->ticks && ended->ticks <= ended->ns);
  if (!usable)
    return ended->ns - began->ns;
  uint64_t ticks = ended->ticks - began->ticks;
  if (!clock)
    return ticks;
  double ns = (double)ticks * (double)NS_PER_S / (double)clock->info.frequency;
  return ns <= (double)REGION_LONGEST_NS ? (uint64_t)(ns + 0.5) : UINT64_MAX;
}

bool measure_add_block(struct thread *thread, uint8_t name, bool slow, unsigned row) {
  collector_lock();
  uint16_t index = store_block(thread->store, name, slow, row);
  collector_unlock();
  thread->blocks.at[name][slow][row] = index;
  return index;
}

void measure_raise_max(struct region_block *block, uint64_t duration_ns, uint64_t now_ns) {
  uint64_t max_ns = block->max_ns;
  do {
    if (!max_ns)
      atomic_store_explicit(&block->since_ns, now_ns, memory_order_relaxed);
  } while (max_ns < duration_ns &&
           !atomic_compare_exchange_weak(&block->max_ns, &max_ns, duration_ns));
}

void measure_check_link(struct store *store) {
  if (!collector_try_lock())
    return;
  link_check(store);
  collector_unlock();
}
