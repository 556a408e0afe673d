/* Runs in the kernel at each stack sample. For a thread of an enrolled process it copies the chain
 * of Python frames, which will be gone by the time that the sample is read. It writes to no memory
 * but its own maps, and lets every sample through. */
#include "runtimes/python/enrolment.h"
#include "runtimes/python/walk.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define KEEP_SAMPLE 1
#define STEPS_AT_ONCE 32
#define THREAD_HINTS 4096

/* The kernel offers the helpers below only to programs under a licence that suits the GPL. */
char licence_text[] SEC("license") = "Dual MIT/GPL";

/* By pid, as we see it. */
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, PYTHON_PROCESSES_MAX);
  __uint(key_size, sizeof(uint32_t));
  __uint(value_size, sizeof(struct enrolment));
} processes SEC(".maps");

/* The namespace of those pids; zero for the host's. */
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(uint32_t));
  __uint(value_size, sizeof(struct pid_namespace));
} own_pids SEC(".maps");

/* Where a thread's state was last found. A hint is checked before use, so threads may share a slot,
 * and an array needs no lock, which an NMI could not wait for. */
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, THREAD_HINTS);
  __uint(key_size, sizeof(uint32_t));
  __uint(value_size, sizeof(uint64_t));
} thread_hints SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(uint32_t));
  __uint(value_size, sizeof(struct walk));
} walks SEC(".maps");

/* The loader gives it an entry for each CPU. */
struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(uint32_t));
  __uint(value_size, sizeof(uint32_t));
} rings SEC(".maps");

WALK_INLINE bool walk_read(struct walk *walk, uint64_t address, void *ret, uint32_t size) {
  (void)walk;
  return bpf_probe_read_user(ret, size, (const void *)address) == 0;
}

/* A global function is verified once, and not for each turn of the loop that calls it. */
__noinline int search_step(struct walk *walk) {
  return walk && walk_search_step(walk);
}

__noinline int frame_step(struct walk *walk) {
  return walk && walk_frame_step(walk);
}

/* The verifier follows every turn of a loop, so two short loops load faster than one long one. */
__noinline int search_steps(struct walk *walk) {
  for (int i = 0; i < STEPS_AT_ONCE; i++)
    if (!search_step(walk))
      return false;
  return true;
}

__noinline int frame_steps(struct walk *walk) {
  for (int i = 0; i < STEPS_AT_ONCE; i++)
    if (!frame_step(walk))
      return false;
  return true;
}

/* Zero for a thread that is not directly in the namespace. */
WALK_INLINE struct bpf_pidns_info ids_in(const struct pid_namespace *pids) {
  struct bpf_pidns_info ids = {0};
  bpf_get_ns_current_pid_tgid(pids->device, pids->inode, &ids, sizeof ids);
  return ids;
}

WALK_INLINE void copy_chain(void *sample) {
  uint32_t zero = 0;
  uint64_t host_ids = bpf_get_current_pid_tgid();
  const struct pid_namespace *ours = bpf_map_lookup_elem(&own_pids, &zero);
  uint32_t pid = ours && ours->inode ? ids_in(ours).tgid : (uint32_t)(host_ids >> 32);
  const struct enrolment *process = bpf_map_lookup_elem(&processes, &pid);
  if (!process)
    return;
  uint32_t slot = (uint32_t)host_ids % THREAD_HINTS;
  uint64_t *hint = bpf_map_lookup_elem(&thread_hints, &slot);
  struct walk *walk = bpf_map_lookup_elem(&walks, &zero);
  if (!hint || !walk)
    return;
  walk->layout = process->layout;
  walk->native_id = ids_in(&process->pids).pid;
  if (!walk->native_id)
    return;
  walk_begin(walk, *hint);
  for (int i = 0; i < WALK_THREADS_MAX / STEPS_AT_ONCE && search_steps(walk); i++)
    continue;
  if (!walk->thread)
    return;
  *hint = walk->thread;
  for (int i = 0; i < CHAIN_LINKS_MAX / STEPS_AT_ONCE && frame_steps(walk); i++)
    continue;
  if (!walk->chain.size)
    return;
  uint64_t size = sizeof(struct chain) + walk->chain.size;
  WALK_FORGET(size);
  if (size <= sizeof walk->chain_room)
    bpf_perf_event_output(sample, &rings, BPF_F_CURRENT_CPU, walk->chain_room, size);
}

SEC("perf_event")
int cpustall_python(void *sample) {
  copy_chain(sample);
  return KEEP_SAMPLE;
}
