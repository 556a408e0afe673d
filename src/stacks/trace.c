#include "stacks/trace.h"

#include "base/util.h"
#include "stacks/rights.h"

#include <errno.h>
#include <string.h>

/* Enough for a dozen signal frames, and no more than a few milliseconds of anything. */
#define TABLE_READS_MAX 8192
/* How many calls deep a CPU may have run on before it took the registers of a precise sample. */
#define SKID_FRAMES_MAX 3
#define PREFETCH_BYTES 768
#define CACHE_LINE_BYTES 64

struct tracing {
  const struct tracer *tracer;
  const struct trace_request *request;
  struct trace *trace;
  bool stopped, overflowed;
  /* The last mapping used, since callers are usually in the same file. */
  const struct mapping *mapping;
  struct object *object;
  uint64_t to_position;
};

static void push(struct tracing *tracing, uint32_t frame) {
  struct trace *trace = tracing->trace;
  tracing->overflowed |= frame == NO_FRAME;
  if (trace->depth < PROFILE_DEPTH_MAX)
    trace->frames[trace->depth++] = frame;
  else
    trace->cut = tracing->stopped = true;
}

/* A frame in no file. Only a capture keeps its address, which would tell live stacks apart. */
static uint32_t labelled_frame(const struct tracing *tracing, const char *label, uint64_t address,
                               enum frame_kind kind) {
  bool recorded = tracing->tracer->processes->spaces.binaries->recorded;
  struct profile_frame frame = {.address = recorded ? address : 0, .kind = kind};
  uint32_t id = NO_FRAME;
  if (profile_add_text(tracing->request->profile, label, &frame.function) == 0)
    profile_add_frame(tracing->request->profile, &frame, &id);
  return id;
}

static void note_wait(struct tracing *tracing) {
  tracing->trace->incomplete = true;
  tracing->stopped |= tracing->request->patient;
}

static struct object *open_object(struct tracing *tracing, const struct binary_use *use) {
  struct object *object = NULL;
  if (use->binary &&
      binaries_open(tracing->tracer->processes->spaces.binaries, use, &object) == -EAGAIN)
    note_wait(tracing);
  return tracing->stopped ? NULL : object;
}

/* Where the user cannot be confirmed, the process gets what anyone would. */
static struct object *open_within_rights(struct tracing *tracing, const struct binary_use *use,
                                         uint64_t address) {
  const struct trace_request *request = tracing->request;
  struct object *object = open_object(tracing, use);
  if (!object || !object->image || !object->image->confidential)
    return object;
  int error = rights_confirm(tracing->tracer->processes, request->process, request->sample->tid,
                             tracing->mapping, address);
  if (error == 0)
    return open_object(tracing, use); /* the owner may have changed */
  if (error == -EAGAIN)
    note_wait(tracing);
  struct owner anyone = owner_nobody;
  anyone.inner_pid = use->owner->inner_pid; /* so that a perf map withheld counts as a drop */
  struct binary_use anonymous = *use;
  anonymous.owner = &anyone;
  return tracing->stopped ? NULL : open_object(tracing, &anonymous);
}

static void enter_mapping(struct tracing *tracing, const struct mapping *mapping,
                          uint64_t address) {
  struct processes *processes = tracing->tracer->processes;
  struct process *process = tracing->request->process;
  const struct owner *owner = rights_owner(processes, process);
  struct binary_use use = {
      .binary = mapping->binary,
      .owner = owner,
      .pid = processes->spaces.binaries->recorded ? 0 : process->pid,
      .ancestor_pid = process->ancestor_pid,
      .start = mapping->start,
      .end = mapping->end,
      .batch = mapping->batch,
  };
  tracing->mapping = mapping;
  tracing->object = open_within_rights(tracing, &use, address);
  tracing->to_position = mapping->position - mapping->start;
  /* Some JITs write to a memfd, which is a file only when it holds a program. */
  if (!mapping->binary || (tracing->object && !tracing->object->image &&
                           starts_with(mapping->binary->path, "/memfd:"))) {
    rights_renew(processes, process); /* a perf map must be the present user's */
    use.binary = process_jit(processes, process);
    use.may_have_changed = true;
    tracing->object = open_within_rights(tracing, &use, address);
    tracing->to_position = 0;
  }
}

/* NULL outside every mapping. */
static const struct site *user_site(struct tracing *tracing, uint64_t address) {
  const struct mapping *mapping = tracing->mapping;
  if (!mapping || address - mapping->start >= mapping->end - mapping->start) {
    if (!(mapping = address_space_find(tracing->request->space, address)))
      return NULL;
    enter_mapping(tracing, mapping, address);
  }
  if (!tracing->object)
    return NULL;
  return object_site(tracing->object, address + tracing->to_position, tracing->request->profile);
}

static const struct site *kernel_site(struct tracing *tracing, uint64_t address) {
  static const struct owner root;
  const struct processes *processes = tracing->tracer->processes;
  const struct mapping *module = address_space_find(processes->modules, address);
  struct binary_use use = {.binary = module ? module->binary : processes->kernel,
                           .owner = &root,
                           .kernel_anchor = processes->kernel_anchor};
  struct object *object = open_object(tracing, &use);
  if (object && object->image &&
      (address < object->image->kernel_text.code_start ||
       address >= object->image->kernel_text.end)) {
    use.may_have_changed = true;
    object = open_object(tracing, &use);
  }
  if (!object)
    return NULL;
  return object_site(object, module ? address - module->start : address, tracing->request->profile);
}

static uint32_t frame_at(struct tracing *tracing, uint64_t address, bool kernel) {
  const struct site *site = kernel ? kernel_site(tracing, address) : user_site(tracing, address);
  if (site || tracing->stopped)
    return site ? site->frame : NO_FRAME;
  return labelled_frame(tracing, UNKNOWN_NAME, address, kernel ? FRAME_KERNEL : FRAME_USER);
}

static enum step_result step(struct tracing *tracing, const struct rule *rule, uint64_t address,
                             struct stack_walk *walk) {
  if (rule->kind != RULE_LIBUNWIND && rule->kind != RULE_LIBUNWIND_SIGNAL)
    return rule_step(rule, walk);
  const struct image *image = tracing->object->image;
  if (!image_address_of(image, address + tracing->to_position, &address))
    return STEP_LOST;
  return unwinder_step(tracing->tracer->unwinder, unwind_table_view(image->unwind_table), address,
                       rule->kind == RULE_LIBUNWIND_SIGNAL, walk);
}

/* Another CPU wrote the copy, so each frame would otherwise wait for memory in its turn. */
static size_t prefetch_stack(const struct stack_walk *walk, size_t fetched) {
  size_t reached = walk->registers.values[REGISTER_SP] - walk->stack_address;
  size_t end = SMALLER(reached + PREFETCH_BYTES, walk->stack_size);
  for (fetched = LARGER(fetched, reached); fetched < end; fetched += CACHE_LINE_BYTES)
    __builtin_prefetch(walk->stack + fetched);
  return fetched;
}

static void unwind(struct tracing *tracing, struct stack_walk *walk) {
  enum step_result result = STEP_CALLER;
  size_t fetched = 0;
  for (bool leaf = true; result == STEP_CALLER && !tracing->stopped; leaf = false) {
    fetched = prefetch_stack(walk, fetched);
    /* A call that never returns may be its function's last instruction. */
    uint64_t address = walk->registers.values[REGISTER_PC] - !walk->interrupted;
    const struct site *site = user_site(tracing, address);
    if (!site) {
      if (leaf && !tracing->stopped)
        push(tracing, labelled_frame(tracing, UNKNOWN_NAME, address, FRAME_USER));
      break;
    }
    push(tracing, site->frame);
    result = step(tracing, &site->rule, address, walk);
  }
  tracing->trace->cut |= result != STEP_END;
}

/* Adds the part of the kernel's own chain that follows the marker `context`. */
static void follow_chain(struct tracing *tracing, uint64_t context) {
  const struct sample *sample = tracing->request->sample;
  uint64_t current = 0;
  bool caller = false;
  for (size_t i = 0; i < sample->chain_length && !tracing->stopped; i++) {
    uint64_t address = sample->chain[i];
    if (address >= (uint64_t)PERF_CONTEXT_MAX) {
      current = address;
    } else if (current == context && address) {
      push(tracing, frame_at(tracing, address - caller, context == (uint64_t)PERF_CONTEXT_KERNEL));
      caller = true;
    }
  }
}

static uint64_t first_in_chain(const struct sample *sample, uint64_t context) {
  for (size_t i = 0; i + 1 < sample->chain_length; i++)
    if (sample->chain[i] == context)
      return sample->chain[i + 1];
  return 0;
}

/* A precise sample's address is older than its registers and its chain. It takes the place of the
 * frame of the same function, if one is near the top, and otherwise goes above them all. */
static void put_leaf(struct tracing *tracing, uint32_t leaf) {
  struct trace *trace = tracing->trace;
  const struct profile *profile = tracing->request->profile;
  size_t replaced = 0;
  tracing->overflowed |= leaf == NO_FRAME;
  for (size_t i = 0; !tracing->overflowed && !replaced && i < trace->depth && i < SKID_FRAMES_MAX;
       i++)
    if (profile_frame_at(profile, trace->frames[i]).function ==
        profile_frame_at(profile, leaf).function)
      replaced = i + 1;
  size_t kept = SMALLER(trace->depth - replaced, (size_t)PROFILE_DEPTH_MAX - 1);
  trace->cut |= kept < trace->depth - replaced;
  memmove(trace->frames + 1, trace->frames + replaced, kept * sizeof *trace->frames);
  trace->frames[0] = leaf;
  trace->depth = kept + 1;
}

static unsigned mode_of(const struct sample *sample) {
  return sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

uint64_t trace_user_address(const struct sample *sample) {
  return mode_of(sample) == PERF_RECORD_MISC_USER ? sample->ip : 0;
}

/* Returns the address of the first frame that it added, or 0. */
static uint64_t add_user_frames(struct tracing *tracing) {
  const struct sample *sample = tracing->request->sample;
  struct stack_walk walk;
  uint64_t chained = first_in_chain(sample, (uint64_t)PERF_CONTEXT_USER);
  bool readable = sample->registers && !tracing->tracer->foreign_architecture &&
                  architecture_read_registers(sample, &walk.registers);
  bool dumped = sample->fields & PERF_SAMPLE_STACK_USER;
  if (chained && !(readable && dumped)) {
    follow_chain(tracing, (uint64_t)PERF_CONTEXT_USER);
    return chained;
  }
  if (!readable || !dumped || sample->registers_abi != PERF_SAMPLE_REGS_ABI_64) {
    tracing->trace->cut |= dumped && sample->registers;
    uint64_t address = readable ? walk.registers.values[REGISTER_PC] : 0;
    if (address)
      push(tracing, frame_at(tracing, address, false));
    return address;
  }
  uint64_t address = walk.registers.values[REGISTER_PC];
  walk.stack = sample->stack;
  walk.stack_address = walk.registers.values[REGISTER_SP];
  walk.stack_size = sample->stack_size;
  walk.interrupted = true;
  walk.by_frame_pointer = false;
  walk.table_reads_left = TABLE_READS_MAX;
  unwind(tracing, &walk);
  return address;
}

void trace_sample(const struct tracer *tracer, const struct trace_request *request,
                  struct trace *ret) {
  const struct sample *sample = request->sample;
  struct tracing tracing = {.tracer = tracer, .request = request, .trace = ret};
  ret->depth = 0;
  ret->cut = ret->incomplete = false;
  unsigned mode = mode_of(sample);
  bool kernel = mode == PERF_RECORD_MISC_KERNEL;
  /* A guest's addresses mean nothing in the host. */
  bool ours = kernel || mode == PERF_RECORD_MISC_USER || mode == PERF_RECORD_MISC_CPUMODE_UNKNOWN;
  if (!ours)
    push(&tracing,
         labelled_frame(&tracing, mode == PERF_RECORD_MISC_HYPERVISOR ? "[hypervisor]" : "[guest]",
                        sample->ip, FRAME_KERNEL));
  uint64_t first = first_in_chain(sample, (uint64_t)PERF_CONTEXT_KERNEL);
  if (mode != PERF_RECORD_MISC_USER)
    follow_chain(&tracing, (uint64_t)PERF_CONTEXT_KERNEL);
  size_t kernel_depth = ret->depth;
  uint64_t first_user = tracing.stopped ? 0 : add_user_frames(&tracing);
  ret->has_user_frames = !kernel || ret->depth > kernel_depth;
  if (ours && !(ret->incomplete && request->patient) &&
      (!ret->depth || (sample->ip && sample->ip != (kernel_depth ? first : first_user)))) {
    tracing.stopped = false;
    tracing.mapping = NULL;
    put_leaf(&tracing, frame_at(&tracing, sample->ip, kernel));
  }
  if (tracing.overflowed)
    ret->depth = 0;
}
