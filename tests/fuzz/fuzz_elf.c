/* The input is a file that a process maps. The symbolizer's code opens it, compiles a page of its
 * rows and names some addresses, and each answer must pass the checks of the other side. Two bytes
 * of padding in the ELF header say where those addresses begin. */
#include "base/util.h"
#include "dso/replies.h"
#include "symbolizer/cfi_expression.h"
#include "symbolizer/requests.h"

#include <sys/mman.h>

#define ADDRESS_COUNT 12
#define ADDRESS_SPACING 29

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  return cfi_expression_init();
}

static void require(bool condition) {
  if (!condition)
    abort();
}

static bool open_file(struct file_cache *cache, const uint8_t *data, size_t size) {
  static const char wanted[] = "mangled\0absent";
  int fd = memfd_create("elf", 0);
  require(write(fd, data, size) >= 0);
  struct request request = {
      .kind = REQUEST_OPEN, .size = sizeof wanted, .file = 1, .argument = FORMAT_ELF};
  struct answer answer = {0};
  struct file_description description;
  bool opened = request_answer(cache, &request, wanted, fd, &answer) == 0;
  require(!opened || reply_read_description(answer.bytes, answer.size, &description) == 0);
  answer_deinit(&answer);
  return opened;
}

static void ask_for_rows(struct file_cache *cache) {
  struct answer answer = {0};
  struct rows rows;
  if (request_answer(cache, &(struct request){.kind = REQUEST_ROWS, .file = 1}, NULL, -1,
                     &answer) == 0)
    require(reply_read_rows(answer.bytes, answer.size, &rows) == 0);
  answer_deinit(&answer);
}

static void ask_for_names(struct file_cache *cache, uint64_t first) {
  uint64_t addresses[ADDRESS_COUNT];
  for (size_t i = 0; i < ADDRESS_COUNT; i++)
    addresses[i] = first + i * ADDRESS_SPACING;
  struct request request = {.kind = REQUEST_NAMES, .size = sizeof addresses, .file = 1};
  struct answer answer = {0};
  bool answered = request_answer(cache, &request, addresses, -1, &answer) == 0;
  struct cursor reply = cursor_over(answer.bytes, answer.size);
  struct named_address named;
  for (size_t i = 0; answered && i < ADDRESS_COUNT; i++)
    require(reply_read_name(&reply, &named) == 0);
  answer_deinit(&answer);
}

static void ask_for_bolt(struct file_cache *cache, uint64_t first) {
  uint64_t addresses[ADDRESS_COUNT];
  for (size_t i = 0; i < ADDRESS_COUNT; i++)
    addresses[i] = first + i * ADDRESS_SPACING;
  struct request request = {.kind = REQUEST_DESCRIBE_FOR_BOLT, .file = 1};
  struct answer answer = {0};
  struct bolt_description description;
  if (request_answer(cache, &request, NULL, -1, &answer) == 0)
    require(reply_read_bolt_description(answer.bytes, answer.size, &description) == 0);
  answer_deinit(&answer);
  answer = (struct answer){0};
  request = (struct request){.kind = REQUEST_BOLT_NAMES, .size = sizeof addresses, .file = 1};
  bool answered = request_answer(cache, &request, addresses, -1, &answer) == 0;
  struct cursor reply = cursor_over(answer.bytes, answer.size);
  struct bolt_name name;
  for (size_t i = 0; answered && i < ADDRESS_COUNT; i++)
    require(reply_read_bolt_name(&reply, addresses[i], &name) == 0);
  answer_deinit(&answer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct file_cache cache;
  file_cache_init(&cache, 4 * MIB);
  if (size >= EI_NIDENT && open_file(&cache, data, size)) {
    ask_for_rows(&cache);
    ask_for_names(&cache, data[EI_PAD] | data[EI_PAD + 1] << 8);
    ask_for_bolt(&cache, data[EI_PAD] | data[EI_PAD + 1] << 8);
  }
  file_cache_deinit(&cache);
  return 0;
}
