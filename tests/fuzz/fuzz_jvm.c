/* The reading of a JVM's memory. The input is a list of writes to a small, well-formed JVM, to its
 * stack and to its registers, mixed with samples. */
#include "../unit/jvm_image.h"
#include "base/clock.h"
#include "base/cursor.h"

#include <assert.h>

#define STEPS_MAX 64

enum step { WRITE_MEMORY, WRITE_STACK, SET_REGISTER, WAIT, SAMPLE, STEP_KINDS };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void take_sample(struct jvm_scene *scene, struct jvm_reader *reader) {
  scene->sample.time_ns += NS_PER_MS;
  if (jvm_reader_prepare(reader, scene->image.symbols, scene->sample.time_ns + NS_PER_MS) < 0)
    return;
  struct jvm_frames frames;
  jvm_walk(reader, &scene->sample, &frames);
  assert(frames.depth <= JVM_DEPTH_MAX);
  assert(frames.caller.sp >= scene->sample.registers.sp);
  for (size_t i = 0; i < frames.depth; i++) {
    assert(frames.names[i] < reader->names.count);
    const char *name = jvm_reader_name(reader, frames.names[i]);
    assert(*name && !strpbrk(name, "\n\r\t\033"));
  }
}

static void take_step(struct jvm_scene *scene, struct jvm_reader *reader, struct cursor *input) {
  struct jvm_registers *at = &scene->sample.registers;
  uint64_t *registers[] = {&at->pc, &at->sp, &at->fp, &at->rax, &at->rbx, &at->r13};
  enum step step = cursor_u16(input) % STEP_KINDS;
  uint16_t where = cursor_u16(input);
  uint16_t size = cursor_u16(input) % 8 + 1;
  uint64_t value = cursor_u64(input);
  switch (step) {
  case WRITE_MEMORY:
    image_put(&scene->image, where % (IMAGE_SIZE - 8), value, size);
    break;
  case WRITE_STACK:
    scene->stack[where % IMAGE_STACK_WORDS] = value;
    break;
  case SET_REGISTER:
    *registers[where % ARRAY_LENGTH(registers)] = value;
    at->interrupted = size > 1;
    break;
  case WAIT:
    scene->sample.time_ns += where * NS_PER_MS;
    break;
  default:
    take_sample(scene, reader);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const uint32_t versions[] = {17, 21, 25};
  struct cursor input = cursor_over(data, size);
  struct jvm_scene scene;
  struct jvm_reader reader;
  scene_init(&scene, versions[cursor_u16(&input) % ARRAY_LENGTH(versions)]);
  image_blob(&scene.image, 4, "I2C/C2I adapters", 0);
  image_blob(&scene.image, 5, "vtable chunks", 0);
  image_blob(&scene.image, 6, "resolve_virtual_call", IMAGE_FRAME_SIZE);
  image_open(&scene.image, &reader);
  for (int i = 0; i < STEPS_MAX && input.left && !input.overrun; i++)
    take_step(&scene, &reader, &input);
  take_sample(&scene, &reader);
  jvm_reader_deinit(&reader);
  image_deinit(&scene.image);
  return 0;
}
