#include "unit.h"

#include "kernel/cgroups.h"
#include "kernel/cpus.h"
#include "kernel/proc_status.h"
#include "kernel/target.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

UNIT_TEST(a_cpu_list_keeps_its_holes) {
  struct cpu_list list;
  assert_int_equal(cpu_list_parse(" 0-11, 13 - 15,64,8191\n", &list), 0);
  assert_int_equal(cpu_list_count(&list), 17);
  assert_false(cpu_list_has(&list, 12));
  assert_int_equal(cpu_list_next(&list, 12), 13);
  assert_int_equal(cpu_list_next(&list, 16), 64);
  assert_int_equal(cpu_list_next(&list, 65), 8191);
  assert_int_equal(cpu_list_next(&list, 8192), -1);
}

UNIT_TEST(a_malformed_cpu_list_is_refused) {
  const char *texts[] = {
      "3-1", "1,", ",1", "-1", "1-", "a", "1 2", "8192", "1-99999999999999999999"};
  struct cpu_list list;
  for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
    assert_int_equal(cpu_list_parse(texts[i], &list), -EINVAL);
}

UNIT_TEST(a_cgroup_contains_its_descendants_but_not_its_namesakes) {
  assert_true(cgroup_contains("a/b", "a/b"));
  assert_true(cgroup_contains("a/b", "a/b/c"));
  assert_true(cgroup_contains("", "a"));
  assert_false(cgroup_contains("a/b", "a/bc"));
  assert_false(cgroup_contains("a/b", "a"));
}

UNIT_TEST(a_family_is_found_whatever_its_members_call_themselves) {
  prctl(PR_SET_NAME, "a) Z 1\n) 2");
  pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pause();
  }
  CLEANUP_FREE pid_t *threads = NULL;
  size_t count;
  assert_int_equal(target_list_threads(getpid(), &threads, &count), 0);
  assert_int_equal(threads[0], getpid());
  assert_int_equal(threads[count - 1], child);

  struct target target = {.kind = TARGET_PID, .pid = child};
  struct diagnosis why;
  uint64_t identity;
  target_pin(&target);
  assert_int_equal(target_identify(&target, &identity, &why), 0);
  struct target former_owner = target;
  former_owner.start_time--;
  assert_int_equal(target_identify(&former_owner, &identity, &why), -ESRCH);

  kill(child, SIGKILL);
  waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT);
  assert_int_equal(target_identify(&target, &identity, &why), -ESRCH);
  assert_int_equal(why.state, FEATURE_BROKEN);
}

UNIT_TEST(a_threads_name_cannot_forge_its_status) {
  prctl(PR_SET_NAME, "\nPPid:\t7");
  struct proc_status status;
  assert_int_equal(proc_status_read(getpid(), getpid(), &status), 0);
  assert_int_equal(status.parent, getppid());
  assert_int_equal(status.uids[1], geteuid());
  assert_int_equal(status.own_id, getpid());
  assert_int_equal(proc_status_read(getpid(), getppid(), &status), -ENOENT);
}

UNIT_MAIN(cmocka_unit_test(a_cpu_list_keeps_its_holes),
          cmocka_unit_test(a_malformed_cpu_list_is_refused),
          cmocka_unit_test(a_cgroup_contains_its_descendants_but_not_its_namesakes),
          cmocka_unit_test(a_family_is_found_whatever_its_members_call_themselves),
          cmocka_unit_test(a_threads_name_cannot_forge_its_status))
