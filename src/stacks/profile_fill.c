#include "stacks/profile_fill.h"

#include "base/array.h"
#include "base/drops.h"
#include "samples/build_id.h"
#include "stacks/naming.h"

#define NO_FRAMES UINT32_MAX
/* How many calls deep a CPU may have run on before it took the registers of a precise sample. */
#define SKID_FRAMES_MAX 3

struct filling {
  struct profile_filler *filler;
  struct locations *locations;
  struct profile *profile;
};

void profile_filler_deinit(struct profile_filler *filler) {
  free(filler->frames);
}

static void enter_dso(const struct filling *filling, struct dso *dso) {
  if (dso->profile_pass == filling->filler->pass)
    return;
  char build_id[BUILD_ID_TEXT_SIZE] = "";
  if (dso->file.key)
    build_id_format(&dso->file.description.identity, build_id);
  if (profile_add_text(filling->profile, dso->path, &dso->path_text) < 0 ||
      profile_add_text(filling->profile, build_id, &dso->build_id_text) < 0) {
    dso->path_text = PROFILE_NO_TEXT;
    dso->build_id_text = PROFILE_NO_TEXT;
  }
  dso->profile_pass = filling->filler->pass;
}

static int enter_function(const struct filling *filling, uint32_t id, uint32_t *ret) {
  const struct intern *functions = &filling->locations->functions;
  struct function_text *known = intern_value(functions, id);
  if (known->profile_pass != filling->filler->pass) {
    int error = profile_add_text(filling->profile, intern_key(functions, id, NULL), &known->text);
    if (error < 0)
      return error;
    known->profile_pass = filling->filler->pass;
  }
  *ret = known->text;
  return 0;
}

/* A live kernel's addresses are a secret, and a JIT's mean nothing once it has gone. */
static uint64_t published_address(const struct location *location) {
  uint64_t address;
  if (!location->dso)
    return location->position;
  if (location->kind == FRAME_USER &&
      dso_file_address_of(&location->dso->file, location->position, &address))
    return address;
  return location->dso->file.recorded ? location->position : 0;
}

static bool lacks_jit_name(const struct location *location) {
  return location->kind == FRAME_JIT && !location->has_symbol && location->dso &&
         !location->dso->file.recorded;
}

/* A dso's key is a seeded hash, so this gives no address away. */
static uint64_t ticket_of(const struct location *location) {
  return location_key(location->dso, location->position);
}

static uint64_t give_ticket(struct location *location) {
  location->has_ticket = true;
  location->dso->has_tickets |= !location->dso->has_ended;
  return ticket_of(location);
}

/* Returns where its frames begin in the filler's list, or NO_FRAMES if they did not fit. */
static uint32_t enter_location(const struct filling *filling, const struct location *location,
                               uint64_t address) {
  struct profile_filler *filler = filling->filler;
  size_t first = filler->frame_count;
  if (!location->function_count ||
      array_reserve(&filler->frames, &filler->frame_capacity, first + location->function_count,
                    sizeof *filler->frames) < 0)
    return NO_FRAMES;
  struct profile_frame frame = {.address = address, .kind = location->kind};
  if (location->dso) {
    enter_dso(filling, location->dso);
    frame.file = location->dso->path_text;
    frame.build_id = location->dso->build_id_text;
  }
  for (size_t i = 0; i < location->function_count; i++) {
    uint32_t function = filling->locations->function_ids[location->first_function + i];
    if (enter_function(filling, function, &frame.function) < 0 ||
        profile_add_frame(filling->profile, &frame, &filler->frames[first + i]) < 0)
      return NO_FRAMES;
  }
  filler->frame_count += location->function_count;
  return (uint32_t)first;
}

/* The older leaf takes the place of the frame of its own function, if one is near the top, and of
 * those that this went on to call. Returns how many locations that leaves out. */
static size_t count_skid(const struct locations *locations, const struct counted_stack *stack) {
  uint32_t functions[1 + SKID_FRAMES_MAX];
  for (size_t i = 0; i < stack->depth && i < ARRAY_LENGTH(functions); i++) {
    const struct location *location = &locations->items[stack->locations[i]];
    if (!location->function_count)
      return 0;
    functions[i] = locations->function_ids[location->first_function + location->function_count - 1];
    if (i > 0 && functions[i] == functions[0])
      return i;
  }
  return 0;
}

/* Leaves the depth 0 if a frame did not fit. */
static void translate(const struct filling *filling, const struct counted_stack *from,
                      uint32_t frames[PROFILE_DEPTH_MAX], struct profile_stack *to) {
  struct profile_filler *filler = filling->filler;
  size_t skid = from->leaf_is_older ? count_skid(filling->locations, from) : 0;
  size_t depth = 0, named = 0;
  for (size_t i = 0; i < from->depth; i += i ? 1 : 1 + skid) {
    struct location *location = &filling->locations->items[from->locations[i]];
    if (location->profile_pass != filler->pass) {
      uint64_t address =
          lacks_jit_name(location) ? give_ticket(location) : published_address(location);
      location->first_frame = enter_location(filling, location, address);
      location->profile_pass = filler->pass;
    }
    if (location->first_frame == NO_FRAMES)
      return;
    if (depth + location->function_count > PROFILE_DEPTH_MAX) {
      to->labels.cut = 1;
      break;
    }
    for (size_t inner = 0; inner < location->function_count; inner++)
      frames[depth++] = filler->frames[location->first_frame + inner];
    if (location->has_symbol)
      named += location->function_count;
  }
  to->depth = depth;
  filler->sampled_frames += depth * from->count.samples;
  filler->named_frames += named * from->count.samples;
}

/* The labels that stacks had last, since neighbours often share them. */
struct known_labels {
  uint32_t id;
  int error;
  bool fit;
  struct stack_labels labels;
};

static int add_text(struct profile *profile, const char *text, uint32_t *ret) {
  return text[0] ? profile_add_text(profile, text, ret) : 0;
}

static struct known_labels enter_labels(struct profile *profile,
                                        const struct captured_stacks *counts, uint32_t id) {
  struct label_texts texts = captured_stacks_labels(counts, id);
  struct known_labels known = {.id = id};
  known.error = profile_add_event(profile, texts.event, texts.unit, &known.labels.event);
  known.fit = add_text(profile, texts.process, &known.labels.process) == 0 &&
              add_text(profile, texts.cgroup, &known.labels.cgroup) == 0 &&
              add_text(profile, texts.task, &known.labels.task) == 0 &&
              add_text(profile, texts.thread, &known.labels.thread) == 0;
  return known;
}

static void add_stack(const struct filling *filling, const struct known_labels *known,
                      const struct counted_stack *counted) {
  if (known->error < 0) {
    drops_add(DROP_FOLDED_STACKS, counted->count.samples);
    return;
  }
  uint32_t frames[PROFILE_DEPTH_MAX];
  struct profile_stack stack = {.labels = known->labels,
                                .frames = frames,
                                .samples = counted->count.samples,
                                .weight = counted->count.weight};
  stack.labels.cut = counted->cut;
  if (known->fit)
    translate(filling, counted, frames, &stack);
  profile_add_stack(filling->profile, &stack);
}

static bool is_named(const struct locations *locations, const struct counted_stack *stack) {
  for (size_t i = 0; i < stack->depth; i++)
    if (locations->items[stack->locations[i]].state != NAMED)
      return false;
  return true;
}

static bool keep_back(struct captured_stacks *kept, const struct captured_stacks *counts,
                      struct counted_stack stack, uint64_t now_ns) {
  struct label_texts texts = captured_stacks_labels(counts, stack.labels);
  if (!stack.count.held_since_ns)
    stack.count.held_since_ns = now_ns;
  return captured_stacks_add_labels(kept, &texts, &stack.labels) == 0 &&
         captured_stacks_add(kept, &stack) == 0;
}

static void give_up_names(struct locations *locations, const struct counted_stack *stack) {
  drops_add(DROP_UNWAITED_SAMPLES, stack->count.samples);
  for (size_t i = 0; i < stack->depth; i++) {
    struct location *location = &locations->items[stack->locations[i]];
    enum naming_state state = location->state;
    if (state == NAMED)
      continue;
    naming_fall_back(locations, stack->locations[i]);
    location->state = state;
  }
}

/* Adds a frame, in no stack, for each ticket whose name has come. */
static void redeem_tickets(const struct filling *filling) {
  for (size_t id = 0; id < filling->locations->count; id++) {
    struct location *location = &filling->locations->items[id];
    if (!location->has_ticket || location->state != NAMED)
      continue;
    location->profile_pass = filling->filler->pass;
    if (location->has_symbol && enter_location(filling, location, ticket_of(location)) != NO_FRAMES)
      location->has_ticket = false;
  }
}

/* Names that may change are good for one pass, unless a stack that was kept back has them too. */
static void expire_names(struct locations *locations, const struct captured_stacks *kept,
                         uint32_t pass) {
  for (uint32_t id = 0; id < kept->stacks.count; id++) {
    struct counted_stack stack = captured_stacks_at(kept, id);
    for (size_t i = 0; i < stack.depth; i++)
      locations->items[stack.locations[i]].profile_pass = 0;
  }
  for (size_t id = 0; id < locations->count; id++) {
    struct location *location = &locations->items[id];
    if (location->may_change && location->state == NAMED && location->profile_pass == pass)
      location->state = UNNAMED;
  }
}

void profile_fill(struct profile_filler *filler, struct captured_stacks *counts,
                  uint64_t give_up_ns, struct profile *profile) {
  struct locations *locations = filler->locations;
  struct filling filling = {.filler = filler, .locations = locations, .profile = profile};
  struct known_labels known = {.id = UINT32_MAX};
  struct captured_stacks kept;
  captured_stacks_init(&kept, counts->max_bytes);
  filler->pass++;
  filler->frame_count = 0;
  for (uint32_t id = 0; id < counts->stacks.count; id++) {
    struct counted_stack stack = captured_stacks_at(counts, id);
    if (!is_named(locations, &stack)) {
      uint64_t since_ns = stack.count.held_since_ns;
      bool may_wait = give_up_ns != UINT64_MAX && (!since_ns || since_ns > give_up_ns);
      if (may_wait && keep_back(&kept, counts, stack, locations->dsos->now_ns))
        continue;
      give_up_names(locations, &stack);
    }
    if (stack.labels != known.id)
      known = enter_labels(profile, counts, stack.labels);
    add_stack(&filling, &known, &stack);
  }
  redeem_tickets(&filling);
  expire_names(locations, &kept, filler->pass);
  if (kept.stacks.count) {
    captured_stacks_deinit(counts);
    *counts = kept;
  } else {
    captured_stacks_deinit(&kept);
    captured_stacks_clear(counts);
  }
}
