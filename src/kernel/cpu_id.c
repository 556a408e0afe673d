#include "kernel/cpu_id.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static const char *next_line(const char *line) {
  const char *end = strchrnul(line, '\n');
  return *end ? end + 1 : end;
}

/* Returns "" for a field that is not there. The value runs to the end of its line. */
static const char *find_field(const char *text, const char *key) {
  size_t length = strlen(key);
  for (const char *line = text; *line; line = next_line(line)) {
    if (strncmp(line, key, length) != 0)
      continue;
    const char *colon = line + length + strspn(line + length, " \t");
    if (*colon == ':')
      return colon + 1 + strspn(colon + 1, " \t");
  }
  return "";
}

static unsigned long find_number(const char *text, const char *key) {
  return strtoul(find_field(text, key), NULL, 0);
}

static bool has_flag(const char *text, const char *flag) {
  const char *word = find_field(text, "flags");
  while (*word && *word != '\n') {
    size_t length = strcspn(word, " \n");
    if (length == strlen(flag) && starts_with(word, flag))
      return true;
    word += length;
    word += strspn(word, " ");
  }
  return false;
}

static void parse_cpuinfo(const char *text, struct cpu_id *id) {
  const char *vendor = find_field(text, "vendor_id");
  const char *brand = find_field(text, "model name");
  snprintf(id->brand, sizeof id->brand, "%.*s", (int)strcspn(brand, "\n"), brand);
  id->is_x86 = *find_field(text, "cpu family") != '\0';
  id->is_guest = has_flag(text, "hypervisor");
  if (id->is_x86) {
    snprintf(id->signature, sizeof id->signature, "%.*s-%lu-%lX-%lX", (int)strcspn(vendor, "\n"),
             vendor, find_number(text, "cpu family"), find_number(text, "model"),
             find_number(text, "stepping"));
    /* On x86 the kernel derives BogoMIPS from its TSC calibration: twice the rate in MHz. */
    id->tsc_hz = strtod(find_field(text, "bogomips"), NULL) / 2 * 1e6;
  } else if (*find_field(text, "CPU part")) {
    snprintf(id->signature, sizeof id->signature, "ARM-%lX-%lX-%lX-%lX",
             find_number(text, "CPU implementer"), find_number(text, "CPU part"),
             find_number(text, "CPU variant"), find_number(text, "CPU revision"));
  }
}

int cpu_id_read(struct cpu_id *ret) {
  /* The first CPU's entry is enough, and the whole file is slow to make on a large host. */
  const size_t size = 8 * KIB;
  CLEANUP_FREE char *text = calloc(size + 1, 1);
  if (!text)
    return -ENOMEM;
  *ret = (struct cpu_id){0};
  CLEANUP_CLOSE int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
  if (fd >= 0 && TEMP_FAILURE_RETRY(read(fd, text, size)) > 0)
    parse_cpuinfo(text, ret);
  int64_t smt;
  ret->smt = file_read_integer(&smt, "/sys/devices/system/cpu/smt/active") == 0 && smt;
  return 0;
}
