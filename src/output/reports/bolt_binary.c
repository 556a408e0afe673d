#include "output/reports/bolt_binary.h"

#include "base/clock.h"
#include "base/log.h"
#include "dso/dso_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#define CACHE_BYTES (4096 * MIB)
#define TIMEOUT_NS (120 * NS_PER_S)
#define FILE_KEY 1
#define CPYTHON_INTERPRETER "_PyEval_EvalFrameDefault"

void bolt_binary_destroy(struct bolt_binary *binary) {
  if (!binary)
    return;
  if (binary->symbolizer)
    symbolizer_stop(binary->symbolizer);
  symbolizer_release(binary->symbolizer);
  cleanup_close(&binary->fd);
  free(binary->absolute_path);
  free(binary);
}

static int explain(const struct bolt_binary *binary, int error, struct problem *problem) {
  bool is_table = error == -EBADMSG || error == -EFBIG;
  return problem_set(problem, error, "%s: %s", binary->path,
                     is_table ? "its symbol table is corrupt or too large"
                              : dso_file_explain(error));
}

static int hand_over(const struct bolt_binary *binary, struct file_description *ret) {
  struct request request = {.kind = REQUEST_OPEN,
                            .size = sizeof CPYTHON_INTERPRETER,
                            .file = FILE_KEY,
                            .argument = FORMAT_ELF};
  struct symbolizer_reply reply;
  int error =
      symbolizer_request(binary->symbolizer, &request, CPYTHON_INTERPRETER, binary->fd, &reply);
  if (error == 0)
    error = reply_read_description(reply.bytes, reply.size, ret);
  free(reply.bytes);
  return error;
}

static int describe(const struct bolt_binary *binary, struct bolt_description *ret) {
  struct request request = {.kind = REQUEST_DESCRIBE_FOR_BOLT, .file = FILE_KEY};
  struct symbolizer_reply reply;
  int error = symbolizer_request(binary->symbolizer, &request, NULL, -1, &reply);
  if (error == 0)
    error = reply_read_bolt_description(reply.bytes, reply.size, ret);
  free(reply.bytes);
  return error;
}

static int open_file(struct bolt_binary *binary) {
  struct stat status;
  binary->fd = open(binary->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (binary->fd < 0 || fstat(binary->fd, &status) < 0)
    return negative_errno();
  if (!S_ISREG(status.st_mode))
    return -ENODEV;
  binary->absolute_path = realpath(binary->path, NULL);
  return binary->absolute_path ? 0 : negative_errno();
}

/* NULL for a file that will do. */
static const char *find_obstacle(const struct file_description *file,
                                 const struct bolt_description *bolt) {
  if (bolt->is_rewritten)
    return "BOLT has rewritten it already, and cannot do so twice; sample and give the original";
  if (!file->has_symbol_table)
    return "it is stripped, and BOLT needs its symbols; give the same build as it was before "
           "strip, which matches the samples of the stripped copy";
  if (!bolt->has_code)
    return "it holds no code; give the program or library itself, not its debug file";
  if (!file->identity.build_id_size)
    return "it has no build-id to find its samples by; link it with -Wl,--build-id, and sample "
           "that build";
  return NULL;
}

static int examine(struct bolt_binary *binary, struct problem *problem) {
  int error = open_file(binary);
  if (error < 0)
    return problem_set(problem, error, "%s: %s", binary->path,
                       error == -ENODEV ? dso_file_explain(error) : strerror(-error));
  struct file_description file;
  struct bolt_description bolt;
  error = symbolizer_create(CACHE_BYTES, TIMEOUT_NS, &binary->symbolizer);
  if (error == 0)
    error = hand_over(binary, &file);
  if (error == 0)
    error = describe(binary, &bolt);
  if (error != 0)
    return explain(binary, error, problem);
  const char *obstacle = find_obstacle(&file, &bolt);
  if (obstacle)
    return problem_set(problem, -ENOEXEC, "%s: %s", binary->path, obstacle);
  if (!bolt.has_relocations)
    log_message(LOG_LEVEL_WARNING,
                "%s was linked without -Wl,--emit-relocs, so BOLT can reorder the code within "
                "each function, but not the functions",
                binary->path);
  binary->identity = file.identity;
  build_id_format(&file.identity, binary->build_id);
  binary->is_cpython = file.symbols[0].address != 0;
  return 0;
}

int bolt_binary_create(const char *path, struct bolt_binary **ret, struct problem *problem) {
  struct bolt_binary *binary = malloc(sizeof *binary);
  if (!binary)
    return problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
  *binary = (struct bolt_binary){.path = path, .fd = -1};
  int error = examine(binary, problem);
  if (error < 0)
    bolt_binary_destroy(binary);
  else
    *ret = binary;
  return error;
}

struct question {
  const uint64_t *addresses;
  bolt_name_handler *handle;
  void *context;
};

static int ask(const struct bolt_binary *binary, const struct question *question, size_t first,
               size_t count) {
  const uint64_t *addresses = question->addresses + first;
  struct request request = {
      .kind = REQUEST_BOLT_NAMES, .size = (uint32_t)(count * sizeof *addresses), .file = FILE_KEY};
  struct symbolizer_reply reply;
  int error = symbolizer_request(binary->symbolizer, &request, addresses, -1, &reply);
  struct cursor rest = cursor_over(reply.bytes, reply.size);
  for (size_t i = 0; error == 0 && i < count; i++) {
    struct bolt_name name;
    error = reply_read_bolt_name(&rest, addresses[i], &name);
    if (error == 0)
      question->handle(first + i, &name, question->context);
  }
  free(reply.bytes);
  return error;
}

int bolt_binary_name(const struct bolt_binary *binary, const uint64_t *addresses, size_t count,
                     bolt_name_handler *handle, void *context, struct problem *problem) {
  /* The symbolizer forgets a file that has been idle, or written to. */
  struct file_description file;
  int error = hand_over(binary, &file);
  if (error == 0 && !build_ids_agree(&file.identity, &binary->identity))
    error = -ENOKEY;
  struct question question = {addresses, handle, context};
  for (size_t done = 0; error == 0 && done < count; done += BOLT_NAMES_PER_REQUEST_MAX)
    error = ask(binary, &question, done, SMALLER(count - done, (size_t)BOLT_NAMES_PER_REQUEST_MAX));
  if (error == -ENOKEY)
    return problem_set(problem, error, "%s changed while the profile was made", binary->path);
  return error < 0 ? explain(binary, error, problem) : 0;
}
