#include "output/snapshots/tables.h"

#include "base/array.h"
#include "base/util.h"
#include "profile/import.h"

void tables_deinit(struct stack_tables *tables) {
  free(tables->characters);
  free(tables->texts);
  free(tables->frames);
  free(tables->labels);
  free(tables->nodes);
  free(tables->stacks);
  *tables = (struct stack_tables){0};
}

/* As array_reserve, but within the tables' memory and the range of an index. */
static inline int reserve(struct stack_tables *tables, void *items, size_t *capacity, size_t count,
                          size_t item_size) {
  size_t before = *capacity;
  if (count <= before)
    return 0;
  if (count >= UINT32_MAX || (count - before) * item_size > tables->bytes_left)
    return -EFBIG;
  int error = array_reserve(items, capacity, count, item_size);
  tables->bytes_left -= SMALLER((*capacity - before) * item_size, tables->bytes_left);
  return error;
}

int tables_add_event(struct stack_tables *tables, const struct profile_event *event) {
  if (tables->event_count == PROFILE_EVENTS_MAX)
    return -EBADMSG;
  tables->events[tables->event_count++] = *event;
  return 0;
}

int tables_add_text(struct stack_tables *tables, const char *text) {
  size_t size = strlen(text) + 1, offset = tables->character_count;
  int error = reserve(tables, &tables->characters, &tables->character_capacity, offset + size, 1);
  if (!error)
    error = reserve(tables, &tables->texts, &tables->text_capacity, tables->text_count + 1,
                    sizeof *tables->texts);
  if (error < 0)
    return error;
  memcpy(tables->characters + offset, text, size);
  tables->character_count += size;
  tables->texts[tables->text_count++] = (uint32_t)offset;
  return 0;
}

static const char *text_at(const struct stack_tables *tables, size_t index) {
  return tables->characters + tables->texts[index];
}

int tables_add_frame(struct stack_tables *tables, const struct profile_frame *frame) {
  size_t texts = tables->text_count;
  if (frame->function >= texts || frame->file >= texts || frame->build_id >= texts ||
      !text_at(tables, frame->function)[0])
    return -EBADMSG;
  int error = reserve(tables, &tables->frames, &tables->frame_capacity, tables->frame_count + 1,
                      sizeof *frame);
  if (!error)
    tables->frames[tables->frame_count++] = *frame;
  return error;
}

int tables_add_labels(struct stack_tables *tables, const struct stack_labels *labels) {
  size_t texts = tables->text_count;
  if (labels->event >= tables->event_count || labels->process >= texts || labels->cgroup >= texts ||
      labels->task >= texts || labels->thread >= texts)
    return -EBADMSG;
  int error = reserve(tables, &tables->labels, &tables->label_capacity, tables->label_count + 1,
                      sizeof *labels);
  if (!error)
    tables->labels[tables->label_count++] = *labels;
  return error;
}

int tables_add_node(struct stack_tables *tables, uint32_t frame, uint32_t caller) {
  if (frame >= tables->frame_count || (caller != TABLES_NO_NODE && caller >= tables->node_count))
    return -EBADMSG;
  uint32_t depth = caller == TABLES_NO_NODE ? 1 : tables->nodes[caller].depth + 1;
  if (depth > PROFILE_DEPTH_MAX)
    return -EBADMSG;
  int error = reserve(tables, &tables->nodes, &tables->node_capacity, tables->node_count + 1,
                      sizeof *tables->nodes);
  if (!error)
    tables->nodes[tables->node_count++] = (struct table_node){frame, caller, depth};
  return error;
}

int tables_add_stack(struct stack_tables *tables, const struct table_stack *stack) {
  if (stack->labels >= tables->label_count || stack->leaf >= tables->node_count)
    return -EBADMSG;
  struct profile_event *event = &tables->events[tables->labels[stack->labels].event];
  if (stack->samples > event->samples || stack->weight > event->weight)
    return -EBADMSG;
  int error = reserve(tables, &tables->stacks, &tables->stack_capacity, tables->stack_count + 1,
                      sizeof *stack);
  if (error < 0)
    return error;
  event->samples -= stack->samples;
  event->weight -= stack->weight;
  tables->total_depth += tables->nodes[stack->leaf].depth;
  tables->stacks[tables->stack_count++] = *stack;
  return 0;
}

bool tables_fit(const struct stack_tables *tables, const struct profile *into) {
  size_t stack_bytes =
      tables->stack_count * sizeof(struct stack_labels) + tables->total_depth * sizeof(uint32_t);
  return intern_has_room_for(&into->texts, tables->text_count, tables->character_count) &&
         intern_has_room_for(&into->frames, tables->frame_count,
                             tables->frame_count * sizeof *tables->frames) &&
         intern_has_room_for(&into->stacks, tables->stack_count, stack_bytes);
}

static struct profile_stack stack_at(const struct stack_tables *tables, size_t index,
                                     uint32_t frames[PROFILE_DEPTH_MAX]) {
  const struct table_stack *listed = &tables->stacks[index];
  size_t depth = 0;
  for (uint32_t node = listed->leaf; node != TABLES_NO_NODE; node = tables->nodes[node].caller)
    frames[depth++] = tables->nodes[node].frame;
  return (struct profile_stack){.labels = tables->labels[listed->labels],
                                .frames = frames,
                                .depth = depth,
                                .samples = listed->samples,
                                .weight = listed->weight};
}

int tables_add_to(const struct stack_tables *tables, struct profile *into) {
  __attribute__((cleanup(import_deinit))) struct profile_import import;
  import_init(&import, into, tables->text_count, tables->frame_count);
  for (size_t i = 0; i < tables->event_count; i++)
    import_event(&import, &tables->events[i]);
  for (size_t i = 0; i < tables->text_count; i++)
    import_text(&import, text_at(tables, i), strlen(text_at(tables, i)));
  for (size_t i = 0; i < tables->frame_count; i++)
    import_frame(&import, tables->frames[i]);
  uint32_t frames[PROFILE_DEPTH_MAX];
  for (size_t i = 0; i < tables->stack_count; i++)
    import_stack(&import, stack_at(tables, i, frames));
  return import.error;
}
