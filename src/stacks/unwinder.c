#include "stacks/unwinder.h"

#include "stacks/mapped_code.h"
#include "unwind/frame_chain.h"

#define PREFETCH_BYTES 1024
#define CACHE_LINE_BYTES 64
#define WORD sizeof(uint64_t)
/* Arguments that were pushed for a call lie between the stack pointer and the frame proper. */
#define PUSHED_WORDS_MAX 32
#define FRAME_ALIGNMENT (2 * WORD)
#define STACK_MAX_BYTES (64 * MIB)
#define SEEN_MAPPINGS 4

struct seen_mapping {
  uint64_t start, size;
  const struct mapping *mapping;
  struct dso *dso;
  uint64_t to_position;
};

struct unwinding {
  struct runtime_frame runtime_frame; /* first, so that its `push` can find the rest */
  struct processes *processes;
  struct locations *locations;
  const struct unwind_request *request;
  struct stack *stack;
  struct trail *trail;
  bool stopped, overflowed;
  bool has_runtime;
  struct frame_chain chain;
  /* The last few used, since a stack goes back and forth between few files. */
  struct seen_mapping seen[SEEN_MAPPINGS];
  size_t seen_count;
};

/* A location, and how to leave it. */
struct frame {
  uint32_t location;
  const struct rule *rule; /* lasts until the next frame is found */
  bool in_file;
};

static const struct rule unknown_rule = {.kind = RULE_UNKNOWN};

static void push(struct unwinding *unwinding, uint32_t location) {
  struct stack *stack = unwinding->stack;
  if (location == NO_LOCATION)
    unwinding->overflowed = true;
  if (stack->depth < PROFILE_DEPTH_MAX) {
    stack->locations[stack->depth++] = location;
    return;
  }
  stack->cut = true;
  unwinding->stopped = true;
}

static void await(struct unwinding *unwinding, uint64_t job) {
  unwinding->stack->incomplete = true;
  unwinding->stack->awaited_job = job;
  if (unwinding->request->may_wait)
    unwinding->stopped = true;
}

/* A location in no file. Only a capture keeps its address, which would tell live stacks apart. */
static uint32_t labelled_location(const struct unwinding *unwinding, const char *label,
                                  uint64_t address, enum frame_kind kind) {
  return locations_add_named(unwinding->locations, label, kind,
                             unwinding->processes->recorded ? address : 0, false);
}

/* NULL outside every mapping, and when the sample is to wait. */
static const struct seen_mapping *find_mapping(struct unwinding *unwinding, uint64_t address) {
  for (size_t i = 0; i < SEEN_MAPPINGS; i++)
    if (address - unwinding->seen[i].start < unwinding->seen[i].size)
      return &unwinding->seen[i];
  const struct unwind_request *request = unwinding->request;
  const struct mapping *mapping = address_space_find(request->space, address);
  if (!mapping)
    return NULL;
  struct mapped_code code =
      mapped_code_find(unwinding->processes, request->process, request->sample->tid, mapping);
  if (code.awaited)
    await(unwinding, code.job);
  if (!code.dso || unwinding->stopped)
    return NULL;
  struct seen_mapping *seen = &unwinding->seen[unwinding->seen_count++ % SEEN_MAPPINGS];
  *seen = (struct seen_mapping){.start = mapping->start,
                                .size = mapping->end - mapping->start,
                                .mapping = mapping,
                                .dso = code.dso,
                                .to_position = code.to_position};
  return seen;
}

static struct location_slot *find_slot(struct unwinding *unwinding, const struct seen_mapping *seen,
                                       uint64_t position) {
  struct location_slot *slot = locations_find(unwinding->locations, seen->dso, position);
  if (slot)
    return slot;
  /* Its file may have to be opened again, to be unwound or named, and this process has it now. */
  if (seen->dso->file.kind == DSO_FILE &&
      seen->dso->file.place.pid != unwinding->request->process->pid)
    seen->dso->file.place =
        process_place(unwinding->processes, unwinding->request->process, seen->mapping);
  return locations_add(unwinding->locations, seen->dso, position);
}

static const struct rule *fetch_rule(struct unwinding *unwinding, struct dso *dso,
                                     uint64_t position, struct location_slot *slot) {
  const struct rule *rule;
  uint64_t job = 0;
  int error = dso_find_rule(unwinding->processes->dsos, dso, position, &rule, &job);
  if (error == -EAGAIN)
    await(unwinding, job);
  if (error < 0)
    return &unknown_rule;
  locations_set_rule(unwinding->locations, slot, rule);
  return rule;
}

static bool find_frame(struct unwinding *unwinding, uint64_t address, bool is_caller,
                       struct frame *ret) {
  const struct seen_mapping *seen = find_mapping(unwinding, address);
  if (!seen)
    return false;
  uint64_t position = address + seen->to_position;
  struct location_slot *hot = locations_hot(unwinding->locations, seen->dso, position);
  struct location_slot *slot = hot;
  if (hot->key != location_key(seen->dso, position))
    slot = find_slot(unwinding, seen, position);
  if (slot && slot != hot && slot->rule != NO_RULE && is_caller)
    *hot = *slot;
  *ret = (struct frame){.location = slot ? slot->id : NO_LOCATION,
                        .rule = &unknown_rule,
                        .in_file = seen->mapping->file};
  if (slot && slot->rule != NO_RULE)
    ret->rule = &unwinding->locations->rules[slot->rule];
  else if (slot)
    ret->rule = fetch_rule(unwinding, seen->dso, position, slot);
  return !unwinding->stopped;
}

static uint32_t user_location(struct unwinding *unwinding, uint64_t address) {
  const struct seen_mapping *seen = find_mapping(unwinding, address);
  if (!seen)
    return labelled_location(unwinding, UNKNOWN_NAME, address, FRAME_USER);
  const struct location_slot *slot = find_slot(unwinding, seen, address + seen->to_position);
  return slot ? slot->id : NO_LOCATION;
}

static uint32_t kernel_location(struct unwinding *unwinding, uint64_t address) {
  struct processes *processes = unwinding->processes;
  const struct mapping *module = address_space_find(processes->modules, address);
  struct dso *dso =
      module ? mapped_file_unread(processes->spaces.files, module->file) : processes->kernel;
  if (!dso)
    return NO_LOCATION;
  uint64_t position = module ? address - module->start : address;
  const struct location_slot *slot = locations_find(unwinding->locations, dso, position);
  if (!slot)
    slot = locations_add(unwinding->locations, dso, position);
  return slot ? slot->id : NO_LOCATION;
}

static uint32_t location_at(struct unwinding *unwinding, uint64_t address, bool kernel) {
  return kernel ? kernel_location(unwinding, address) : user_location(unwinding, address);
}

/* A sleeping thread shows only its stack pointer. Its frame pointer is at the first pair of words
 * above the function's variables that can be a saved frame pointer and a return address. The
 * variables hold such pairs too, left by earlier calls, so a frame of unknown size is not searched.
 */
static void recover_frame_pointer(const struct unwinding *unwinding, const struct rule *rule,
                                  struct stack_walk *walk) {
  if (rule->frame_words == FRAME_WORDS_UNKNOWN)
    return;
  uint64_t lowest = walk->registers.values[REGISTER_SP] + rule->frame_words * WORD;
  lowest += lowest % FRAME_ALIGNMENT;
  for (size_t pushed = 0; pushed <= PUSHED_WORDS_MAX * WORD; pushed += FRAME_ALIGNMENT) {
    uint64_t at = lowest + pushed;
    uint64_t saved, return_address;
    if (!stack_walk_read(walk, at, &saved) || !stack_walk_read(walk, at + WORD, &return_address))
      return;
    /* A caller that keeps no frame pointer may have anything there. */
    bool plausible = at == lowest || (saved > at && saved - at < STACK_MAX_BYTES);
    if (plausible &&
        address_space_find(unwinding->request->space, return_address & CODE_ADDRESS_MASK)) {
      walk->registers.values[REGISTER_FP] = at;
      walk->registers.known |= REGISTER_BIT(REGISTER_FP);
      return;
    }
  }
}

static enum step_result step_with_chain(struct unwinding *unwinding, const struct rule *rule,
                                        struct stack_walk *walk) {
  enum step_result result = frame_chain_step(&unwinding->chain, rule, walk);
  if (unwinding->chain.skipped_caller)
    push(unwinding, labelled_location(unwinding, UNKNOWN_NAME, 0, FRAME_USER));
  return result;
}

static enum step_result step(struct unwinding *unwinding, const struct rule *rule,
                             struct stack_walk *walk) {
  if (frame_chain_applies(&unwinding->chain, rule))
    return step_with_chain(unwinding, rule, walk);
  if (!stack_walk_knows(walk, REGISTER_FP) && rule->kind == RULE_OFFSETS &&
      rule->cfa_register == REGISTER_FP)
    recover_frame_pointer(unwinding, rule, walk);
  return rule_step(rule, walk);
}

static void push_runtime_frame(struct runtime_frame *frame, const char *name) {
  struct unwinding *unwinding = (struct unwinding *)frame;
  push(unwinding, locations_add_named(unwinding->locations, name, FRAME_JIT, 0, true));
}

static enum runtime_step ask_runtimes(struct unwinding *unwinding, const struct frame *frame,
                                      struct stack_walk *walk) {
  const struct unwind_request *request = unwinding->request;
  enum runtime_step answer = RUNTIME_DECLINED;
  for (size_t i = 0; answer == RUNTIME_DECLINED && i < RUNTIME_KINDS_MAX; i++) {
    if (!request->process->runtimes[i])
      continue;
    unwinding->runtime_frame.walk = walk;
    unwinding->runtime_frame.rule = frame->in_file ? frame->rule : NULL;
    unwinding->runtime_frame.memo = &request->runtime_memos[i];
    answer = runtime_kinds[i]->step(request->process->runtimes[i], &unwinding->runtime_frame);
  }
  if (answer != RUNTIME_WAIT)
    return answer;
  await(unwinding, 0);
  return RUNTIME_DECLINED;
}

static enum step_result leave_with_runtimes(struct unwinding *unwinding, const struct frame *frame,
                                            struct stack_walk *walk) {
  enum runtime_step answer = ask_runtimes(unwinding, frame, walk);
  if (answer == RUNTIME_DECLINED || answer == RUNTIME_STEPPED_NAMED)
    push(unwinding, frame->location);
  switch (answer) {
  case RUNTIME_STEPPED:
  case RUNTIME_STEPPED_NAMED:
    return STEP_CALLER;
  case RUNTIME_LOST:
    return STEP_LOST;
  default:
    return step(unwinding, frame->rule, walk);
  }
}

static void finish_runtimes(struct unwinding *unwinding) {
  const struct unwind_request *request = unwinding->request;
  for (size_t i = 0; i < RUNTIME_KINDS_MAX && !unwinding->stopped; i++) {
    if (!request->process->runtimes[i] || !runtime_kinds[i]->finish)
      continue;
    unwinding->runtime_frame.walk = NULL;
    unwinding->runtime_frame.rule = NULL;
    unwinding->runtime_frame.memo = &request->runtime_memos[i];
    if (runtime_kinds[i]->finish(request->process->runtimes[i], &unwinding->runtime_frame,
                                 unwinding->stack->cut) == RUNTIME_WAIT)
      await(unwinding, 0);
  }
}

static void find_runtimes(struct unwinding *unwinding) {
  const struct unwind_request *request = unwinding->request;
  uint64_t job = 0;
  if (!request->process)
    return;
  if (mapped_code_find_runtimes(unwinding->processes, request->process, request->sample->tid,
                                &job) < 0)
    await(unwinding, job);
  for (size_t i = 0; i < RUNTIME_KINDS_MAX; i++)
    if (request->process->runtimes[i])
      unwinding->has_runtime = true;
}

/* Another CPU wrote the copy, so each frame would otherwise wait for memory in its turn. */
static void prefetch_stack_top(const struct stack_walk *walk) {
  size_t end = SMALLER((size_t)PREFETCH_BYTES, walk->stack_size);
  for (size_t offset = 0; offset < end; offset += CACHE_LINE_BYTES)
    __builtin_prefetch(walk->stack + offset);
}

static void prefetch_trail(const struct trail *trail, const struct stack_walk *walk) {
  for (size_t i = 0; i < trail->depth; i++) {
    uint64_t offset = trail->stack_pointers[i] - WORD - walk->stack_address;
    if (offset >= walk->stack_size)
      continue;
    __builtin_prefetch(walk->stack + offset);
    __builtin_prefetch(walk->stack + offset - SMALLER(offset, (SAVED_REGISTER_COUNT - 1) * WORD));
  }
}

static void walk_stack(struct unwinding *unwinding, struct stack_walk *walk) {
  struct trail *trail = unwinding->trail;
  prefetch_stack_top(walk);
  prefetch_trail(trail, walk);
  trail->depth = 0;
  find_runtimes(unwinding);
  enum step_result result = STEP_CALLER;
  /* A runtime may step without adding a frame, so the steps have a bound of their own. */
  for (size_t steps = 0;
       result == STEP_CALLER && !unwinding->stopped && steps < 2 * PROFILE_DEPTH_MAX; steps++) {
    /* A call that never returns may be its function's last instruction. */
    uint64_t pc = walk->registers.values[REGISTER_PC];
    uint64_t address = walk->interrupted ? pc : pc - 1;
    struct frame frame;
    if (!find_frame(unwinding, address, steps > 0, &frame)) {
      if (steps == 0 && !unwinding->stopped)
        push(unwinding, labelled_location(unwinding, UNKNOWN_NAME, address, FRAME_USER));
      break;
    }
    if (unwinding->has_runtime) {
      result = leave_with_runtimes(unwinding, &frame, walk);
    } else {
      push(unwinding, frame.location);
      result = step(unwinding, frame.rule, walk);
    }
    if (trail->depth < TRAIL_FRAMES_MAX)
      trail->stack_pointers[trail->depth++] = walk->registers.values[REGISTER_SP];
  }
  if (result != STEP_END)
    unwinding->stack->cut = true;
  if (unwinding->has_runtime)
    finish_runtimes(unwinding);
}

/* Adds the part of the kernel's own chain that follows the marker `context`. */
static void follow_chain(struct unwinding *unwinding, uint64_t context) {
  const struct sample *sample = unwinding->request->sample;
  bool kernel = context == (uint64_t)PERF_CONTEXT_KERNEL;
  uint64_t current = 0;
  bool is_caller = false;
  for (size_t i = 0; i < sample->chain_length && !unwinding->stopped; i++) {
    uint64_t address = sample->chain[i];
    if (address >= (uint64_t)PERF_CONTEXT_MAX) {
      current = address;
    } else if (current == context && address) {
      push(unwinding, location_at(unwinding, is_caller ? address - 1 : address, kernel));
      is_caller = true;
    }
  }
}

static uint64_t first_in_chain(const struct sample *sample, uint64_t context) {
  for (size_t i = 0; i + 1 < sample->chain_length; i++)
    if (sample->chain[i] == context)
      return sample->chain[i + 1];
  return 0;
}

/* Returns the address of the first frame that it added, or 0. */
static uint64_t add_user_frames(struct unwinding *unwinding, bool foreign_architecture) {
  const struct sample *sample = unwinding->request->sample;
  struct stack_walk walk;
  uint64_t chained = first_in_chain(sample, (uint64_t)PERF_CONTEXT_USER);
  bool has_registers = sample->registers && !foreign_architecture &&
                       architecture_read_registers(sample, &walk.registers);
  bool has_stack = sample->fields & PERF_SAMPLE_STACK_USER;
  if (chained && !(has_registers && has_stack)) {
    follow_chain(unwinding, (uint64_t)PERF_CONTEXT_USER);
    return chained;
  }
  uint64_t address = has_registers ? walk.registers.values[REGISTER_PC] : 0;
  if (!has_registers || !has_stack || sample->registers_abi != PERF_SAMPLE_REGS_ABI_64) {
    if (has_stack && sample->registers)
      unwinding->stack->cut = true;
    if (address)
      push(unwinding, user_location(unwinding, address));
    return address;
  }
  walk.stack = sample->stack;
  walk.stack_address = walk.registers.values[REGISTER_SP];
  walk.stack_size = sample->stack_size;
  walk.interrupted = true;
  walk.by_frame_pointer = false;
  walk_stack(unwinding, &walk);
  return address;
}

static void put_older_leaf(struct unwinding *unwinding, bool kernel) {
  struct stack *stack = unwinding->stack;
  unwinding->stopped = false;
  uint32_t leaf = location_at(unwinding, unwinding->request->sample->ip, kernel);
  if (stack->depth == PROFILE_DEPTH_MAX) {
    stack->depth--;
    stack->cut = true;
  }
  push(unwinding, leaf);
  memmove(stack->locations + 1, stack->locations, (stack->depth - 1) * sizeof leaf);
  stack->locations[0] = leaf;
  stack->leaf_is_older = stack->depth > 1;
}

void unwind_sample(struct unwinder *unwinder, const struct unwind_request *request,
                   struct stack *ret) {
  const struct sample *sample = request->sample;
  struct unwinding unwinding = {.runtime_frame = {.sample = sample,
                                                  .time_ns = request->time_ns,
                                                  .may_wait = request->may_wait,
                                                  .push = push_runtime_frame},
                                .processes = unwinder->processes,
                                .locations = unwinder->locations,
                                .request = request,
                                .stack = ret,
                                .trail = &unwinder->trails[sample->tid % TRAILS_MAX],
                                .chain = {.sample = sample}};
  ret->depth = 0;
  ret->cut = false;
  ret->leaf_is_older = false;
  ret->incomplete = false;
  ret->awaited_job = 0;
  for (const char *const *name = request->innermost; name && *name; name++)
    push(&unwinding, locations_add_named(unwinder->locations, *name, FRAME_KERNEL, 0, true));
  size_t given_depth = ret->depth;

  unsigned mode = sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
  bool kernel = mode == PERF_RECORD_MISC_KERNEL;
  /* A guest's addresses mean nothing in the host. */
  bool ours = kernel || mode == PERF_RECORD_MISC_USER || mode == PERF_RECORD_MISC_CPUMODE_UNKNOWN;
  const char *label = mode == PERF_RECORD_MISC_HYPERVISOR ? "[hypervisor]" : "[guest]";
  if (!ours)
    push(&unwinding, labelled_location(&unwinding, label, sample->ip, FRAME_KERNEL));
  if (mode != PERF_RECORD_MISC_USER)
    follow_chain(&unwinding, (uint64_t)PERF_CONTEXT_KERNEL);
  size_t kernel_depth = ret->depth;
  uint64_t first = 0;
  if (!unwinding.stopped)
    first = add_user_frames(&unwinding, unwinder->foreign_architecture);
  if (kernel_depth > given_depth)
    first = first_in_chain(sample, (uint64_t)PERF_CONTEXT_KERNEL);
  ret->has_user_frames = !kernel || ret->depth > kernel_depth;

  bool must_wait = ret->incomplete && request->may_wait;
  if (ours && !must_wait && !given_depth && (!ret->depth || (sample->ip && sample->ip != first)))
    put_older_leaf(&unwinding, kernel);
  else if (ours && !must_wait && ret->depth == given_depth && sample->ip)
    push(&unwinding, location_at(&unwinding, sample->ip, kernel));
  if (request->outermost)
    push(&unwinding,
         locations_add_named(unwinder->locations, request->outermost, FRAME_USER, 0, true));
  if (unwinding.overflowed)
    ret->depth = 0;
}
