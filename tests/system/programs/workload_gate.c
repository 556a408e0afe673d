/* Preloaded, it holds each workload of `doctor --verify` until a byte of input arrives. */
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void wait_at_gate(int argc, char **argv) {
  static const char message[] = "at the gate\n";
  if (argc < 3 || strcmp(argv[2], "--workload") != 0)
    return;
  char go;
  if (write(STDERR_FILENO, message, strlen(message)) < 0 || read(STDIN_FILENO, &go, 1) < 0)
    _exit(1);
}
