/* Samples a command and unwinds each sample twice: with cpustall, and with nothing but uncached
 * libunwind on the real files. Prints the stacks that differ, then the totals as JSON.
 *
 *   reference SAMPLES COMMAND...
 */
#include "base/util.h"
#include "samples/order.h"
#include "stacks/stacks.h"
#include "unwind/architecture.h"

#include <err.h>
#include <fcntl.h>
#include <libunwind.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
extern int search_unwind_table(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *,
                               int, void *);

#define SAMPLES_PER_PROFILE 200

struct file {
  uint64_t start, end, bias;
  const Elf64_Ehdr *elf;
  char *path;
};

static struct file files[512];
static size_t file_count;
static const struct sample *sample;
static struct registers registers;
static unw_addr_space_t space;
static struct stacks *stacks;
static struct profile profile;
static unsigned long samples, same, frames, complete;

static const Elf64_Phdr *segments_of(const struct file *file) {
  return (const Elf64_Phdr *)((const char *)file->elf + file->elf->e_phoff);
}

static void add_file(const struct mapping_record *mapping) {
  struct file file = {.start = mapping->start, .end = mapping->start + mapping->length};
  CLEANUP_CLOSE int fd = open(mapping->path, O_RDONLY);
  struct stat status;
  if (!strcmp(mapping->path, "[vdso]"))
    file.elf = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
  else if (fd >= 0 && fstat(fd, &status) == 0)
    file.elf = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (!file.elf || file_count == ARRAY_LENGTH(files))
    return;
  for (const Elf64_Phdr *at = segments_of(&file); at < segments_of(&file) + file.elf->e_phnum; at++)
    if (at->p_type == PT_LOAD && (at->p_flags & PF_X))
      file.bias = mapping->start - mapping->file_offset - (at->p_vaddr - at->p_offset);
  file.path = strdup(mapping->path);
  files[file_count++] = file;
}

static const struct file *file_at(uint64_t address) {
  for (size_t i = file_count; i--;)
    if (address >= files[i].start && address < files[i].end)
      return &files[i];
  return NULL;
}

static bool read_file(const struct file *file, uint64_t address, unw_word_t *ret) {
  for (const Elf64_Phdr *at = segments_of(file); at < segments_of(file) + file->elf->e_phnum;
       at++) {
    uint64_t offset = address - file->bias - at->p_vaddr;
    if (at->p_type == PT_LOAD && offset < at->p_filesz) {
      memcpy(ret, (const char *)file->elf + at->p_offset + offset, sizeof *ret);
      return true;
    }
  }
  return false;
}

static int access_memory(unw_addr_space_t unused, unw_word_t address, unw_word_t *ret, int write,
                         void *context) {
  (void)unused, (void)write;
  const struct file **last = context;
  uint64_t offset = address - registers.values[REGISTER_SP];
  if (offset < sample->stack_size && sample->stack_size - offset >= sizeof *ret) {
    memcpy(ret, sample->stack + offset, sizeof *ret);
    return 0;
  }
  if (*last && read_file(*last, address, ret))
    return 0;
  const struct file *code = file_at(address);
  return code && read_file(code, address, ret) ? 0 : -UNW_EINVAL;
}

static int find_procedure(unw_addr_space_t in, unw_word_t ip, unw_proc_info_t *ret, int need,
                          void *context) {
  const struct file *file = *(const struct file **)context = file_at(ip);
  for (int i = 0; file && i < file->elf->e_phnum; i++) {
    const Elf64_Phdr *segment = &segments_of(file)[i];
    if (segment->p_type != PT_GNU_EH_FRAME)
      continue;
    const uint32_t *header = (const uint32_t *)((const char *)file->elf + segment->p_offset);
    unw_dyn_info_t table = {.start_ip = file->start,
                            .end_ip = file->end,
                            .format = UNW_INFO_FORMAT_REMOTE_TABLE,
                            .u.rti = {.segbase = file->bias + segment->p_vaddr,
                                      .table_data = file->bias + segment->p_vaddr + 12,
                                      .table_len = header[2]}};
    return search_unwind_table(in, ip, &table, ret, need, context);
  }
  return -UNW_ENOINFO;
}

static int access_register(unw_addr_space_t unused, unw_regnum_t number, unw_word_t *ret, int write,
                           void *context) {
  (void)unused, (void)write, (void)context;
  if (number >= REGISTER_COUNT)
    return -UNW_EBADREG;
  *ret = registers.values[number];
  return 0;
}

static int no_dynamic_tables(unw_addr_space_t unused, unw_word_t *ret, void *context) {
  (void)unused, (void)ret, (void)context;
  return -UNW_ENOINFO;
}

static void no_release(unw_addr_space_t unused, unw_proc_info_t *procedure, void *context) {
  (void)unused, (void)procedure, (void)context;
}

static size_t unwind_plainly(uint64_t ret[PROFILE_DEPTH_MAX]) {
  const struct file *last = NULL;
  unw_cursor_t cursor;
  size_t depth = 0;
  if (unw_init_remote(&cursor, space, &last) != 0)
    errx(1, "unw_init_remote failed");
  do {
    unw_get_reg(&cursor, UNW_REG_IP, &ret[depth]);
    ret[depth] &= CODE_ADDRESS_MASK;
  } while (file_at(ret[depth]) && ++depth < PROFILE_DEPTH_MAX && unw_step(&cursor) > 0);
  return depth;
}

/* Our callers' addresses lie inside the call, one byte before libunwind's. */
static bool agrees(const struct profile_stack *stack, const uint64_t *addresses, size_t depth) {
  for (size_t i = 0; i < depth && depth == stack->depth; i++) {
    struct profile_frame frame = profile_frame_at(&profile, stack->frames[i]);
    const struct file *file = file_at(addresses[i]);
    if (strcmp(profile_text(&profile, frame.file), file->path) != 0 ||
        addresses[i] - file->bias - frame.address > (i ? 1 : 0))
      return false;
  }
  return depth == stack->depth;
}

static void compare(void) {
  if (samples % SAMPLES_PER_PROFILE == 0) {
    profile_deinit(&profile);
    profile_init(&profile, 64 * MIB);
  }
  char label[32]; /* makes each sample a stack of its own */
  snprintf(label, sizeof label, "%lu", samples++);
  stacks_add(stacks, sample, &(struct sample_labels){.event = "cpu", .weight = 1, .task = label},
             &profile);
  stacks_flush(stacks, &profile, 0);
  struct profile_stack stack = profile_stack_at(&profile, (uint32_t)profile.stacks.count - 1);
  uint64_t addresses[PROFILE_DEPTH_MAX];
  size_t depth = unwind_plainly(addresses);
  frames += depth;
  complete += !stack.labels.cut;
  if (agrees(&stack, addresses, depth)) {
    same++;
    return;
  }
  printf("libunwind has %zu frames, we have %zu:", depth, stack.depth);
  for (size_t i = 0; i < stack.depth; i++) {
    struct profile_frame frame = profile_frame_at(&profile, stack.frames[i]);
    printf(" %s@%lx", profile_text(&profile, frame.function), frame.address);
  }
  printf("\n");
}

static void handle(void *owner, const struct record *record, void *context) {
  (void)owner;
  pid_t child = *(pid_t *)context;
  stacks_note(stacks, record);
  if (record->kind == RECORD_MAPPING && record->mapping.pid == (uint32_t)child)
    add_file(&record->mapping);
  sample = &record->sample;
  if (record->kind == RECORD_SAMPLE && sample->pid == (uint32_t)child && sample->registers &&
      architecture_read_registers(sample, &registers))
    compare();
}

int main(int argc, char **argv) {
  static struct ordered_ring ordered[1024];
  static struct ring rings[ARRAY_LENGTH(ordered)];
  static uint64_t scratch[RECORD_BYTES_MAX / sizeof(uint64_t)];
  if (argc < 3)
    errx(2, "usage: reference SAMPLES COMMAND...");
  pid_t child = fork();
  if (!child) {
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    raise(SIGSTOP);
    execvp(argv[2], argv + 2);
    err(1, "%s", argv[2]);
  }
  waitpid(child, NULL, WUNTRACED);
  struct perf_event_attr attr = {
      .size = sizeof attr,
      .type = PERF_TYPE_SOFTWARE,
      .config = PERF_COUNT_SW_CPU_CLOCK,
      .sample_period = 200003,
      .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
                     PERF_SAMPLE_STACK_USER,
      .sample_regs_user = stacks_register_mask(),
      .sample_stack_user = 16 * KIB,
      .disabled = 1,
      .enable_on_exec = 1,
      .inherit = 1,
      .exclude_kernel = 1,
      .mmap = 1,
      .mmap2 = 1,
      .comm = 1,
      .task = 1,
      .sample_id_all = 1,
  };
  size_t count = 0;
  for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF) && count < ARRAY_LENGTH(rings); cpu++) {
    int fd = (int)syscall(SYS_perf_event_open, &attr, child, cpu, -1, 0);
    if (fd >= 0 && ring_map(&rings[count], fd, 8 * MIB) == 0) {
      ordered[count] = (struct ordered_ring){.ring = &rings[count], .attr = &attr};
      count++;
    }
  }
  space = unw_create_addr_space(&(unw_accessors_t){.find_proc_info = find_procedure,
                                                   .put_unwind_info = no_release,
                                                   .get_dyn_info_list_addr = no_dynamic_tables,
                                                   .access_mem = access_memory,
                                                   .access_reg = access_register},
                                0);
  bool ready = count && space &&
               stacks_create(&(struct stacks_options){.max_bytes = 96 * MIB, .own_processes = true},
                             &stacks) == 0;
  kill(child, ready ? SIGCONT : SIGKILL);
  if (!ready)
    err(1, "cannot sample");
  /* The command waits while we unwind, so that no record is lost. */
  for (siginfo_t state = {0}; samples < strtoul(argv[1], NULL, 10);) {
    poll(NULL, 0, 30);
    kill(child, SIGSTOP);
    waitid(P_PID, (id_t)child, &state, WSTOPPED | WEXITED | WNOWAIT);
    order_drain(ordered, count, scratch, handle, &child);
    if (state.si_code != CLD_STOPPED)
      break;
    kill(child, SIGCONT);
  }
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
  printf("{\"samples\": %lu, \"same\": %lu, \"complete\": %lu, \"frames\": %lu}\n", samples, same,
         complete, frames);
  stacks_destroy(stacks, 0);
  profile_deinit(&profile);
  return 0;
}
