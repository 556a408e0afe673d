// A collectd plugin that needs the C++ runtime's own unwinder, to throw and to cancel a thread.
#include <pthread.h>
#include <stdexcept>
#include <unistd.h>

extern "C" {
int plugin_register_init(const char *name, int (*callback)());
void plugin_log(int level, const char *format, ...);
void module_register();
}

namespace {

const int NOTICE = 5;
int destructors;

struct Witness {
  ~Witness() {
    destructors++;
  }
};

void *wait_for_cancellation(void *) {
  Witness witness;
  for (;;)
    pause();
}

int initialise() {
  try {
    Witness witness;
    throw std::runtime_error("caught");
  } catch (const std::exception &error) {
    pthread_t thread;
    pthread_create(&thread, nullptr, wait_for_cancellation, nullptr);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
    plugin_log(NOTICE, "throwing: %s, %d destructors", error.what(), destructors);
  }
  return 0;
}

} // namespace

void module_register() {
  plugin_register_init("throwing", initialise);
}
