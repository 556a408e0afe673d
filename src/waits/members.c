#include "waits/members.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/lines.h"
#include "kernel/cgroups.h"

#include <dirent.h>
#include <fcntl.h>

#define PROCESSES_MAX 32768
#define CGROUPS_MAX 4096
#define PID_LIST_BYTES_MAX (PROCESSES_MAX * sizeof "4194304")
#define REFUSAL_MEMORY_NS (60 * NS_PER_S)

static void member_destroy(struct member *member) {
  if (!member)
    return;
  activity_deinit(&member->activity);
  free(member->cgroup);
  free(member);
}

void members_deinit(struct members *members) {
  size_t position = 0;
  for (struct member *member; (member = table_next(&members->by_pid, &position));)
    member_destroy(member);
  table_deinit(&members->by_pid);
  *members = (struct members){0};
}

struct member *members_next(const struct members *members, size_t *position) {
  for (struct member *member; (member = table_next(&members->by_pid, position));)
    if (member->standing == STANDING_MEMBER)
      return member;
  return NULL;
}

struct listing {
  struct members *members;
  const struct target *target;
};

static enum standing first_standing(const struct target *target, pid_t pid,
                                    const struct thread_stat *stat) {
  if (stat->kernel_thread || pid == getpid())
    return STANDING_OUTSIDE;
  if (target->kind != TARGET_PID)
    return STANDING_MEMBER;
  bool is_root = pid == target->pid && (!target->pinned || stat->start_ticks == target->start_time);
  return is_root ? STANDING_MEMBER : STANDING_UNDECIDED;
}

static int add_member(const struct listing *listing, pid_t pid, const struct thread_stat *stat,
                      struct member **ret) {
  struct table *by_pid = &listing->members->by_pid;
  member_destroy(table_remove(by_pid, (uint64_t)pid));
  struct member *member = malloc(sizeof *member);
  if (!member || table_put(by_pid, (uint64_t)pid, member) < 0) {
    free(member);
    return -ENOMEM;
  }
  *member = (struct member){.pid = pid,
                            .parent = stat->parent,
                            .standing = first_standing(listing->target, pid, stat),
                            .start_ticks = stat->start_ticks};
  *ret = member;
  return 0;
}

/* A process's folder in /proc gets a new inode with its pid, and sometimes without. */
static int note_process(const struct listing *listing, pid_t pid, uint64_t inode) {
  struct member *member = table_get(&listing->members->by_pid, (uint64_t)pid);
  if (!member && listing->members->by_pid.count >= PROCESSES_MAX) {
    drops_add(DROP_UNWATCHED_THREADS, 1);
    return 0;
  }
  if (!member || member->inode != inode) {
    struct thread_stat stat;
    CLEANUP_CLOSE int fd = thread_file_open((struct thread_id){pid, pid}, "stat");
    int error = thread_stat_read(fd, &stat);
    if (error == 0 && (!member || member->start_ticks != stat.start_ticks))
      error = add_member(listing, pid, &stat, &member);
    if (error != 0)
      return error == -ESRCH || error_is_refusal(error) ? 0 : error;
  }
  member->inode = inode;
  member->listing = listing->members->listing;
  return 0;
}

static int list_proc(const struct listing *listing) {
  DIR *directory = opendir("/proc");
  if (!directory)
    return negative_errno();
  int error = 0;
  for (struct dirent *entry; error == 0 && (entry = readdir(directory));) {
    pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (pid > 0)
      error = note_process(listing, pid, entry->d_ino);
  }
  closedir(directory);
  return error;
}

static int note_line(char *line, void *listing) {
  pid_t pid = (pid_t)strtol(line, NULL, 10);
  return pid > 0 ? note_process(listing, pid, 0) : 0;
}

static int list_cgroup(struct listing *listing, const char *path) {
  CLEANUP_CLOSE int directory = cgroup_open(path, NULL);
  if (directory < 0)
    return directory;
  CLEANUP_CLOSE int fd = openat(directory, "cgroup.procs", O_RDONLY | O_CLOEXEC);
  return fd < 0 ? negative_errno() : lines_read(fd, PID_LIST_BYTES_MAX, false, note_line, listing);
}

static int list_cgroup_tree(struct listing *listing) {
  struct cgroup_list tree = {0};
  int error = cgroup_list_add_tree(&tree, listing->target->cgroup, CGROUPS_MAX);
  if (tree.count == CGROUPS_MAX)
    drops_add(DROP_CGROUPS, 1);
  for (size_t i = 0; error == 0 && i < tree.count; i++) {
    error = list_cgroup(listing, tree.items[i].path);
    /* It has gone, or it is a threaded cgroup, whose processes are listed further up. */
    if (error == -ENOENT || error == -ENODEV || error == -EOPNOTSUPP)
      error = 0;
  }
  cgroup_list_deinit(&tree);
  return error;
}

static bool destroy_if_gone(void *value, void *context) {
  struct member *member = value;
  const struct members *members = context;
  if (member->listing == members->listing)
    return false;
  member_destroy(member);
  return true;
}

/* Once a member, a process stays one when its parent ends. */
static void admit_descendants(struct members *members) {
  for (bool admitted = true; admitted;) {
    admitted = false;
    size_t position = 0;
    for (struct member *child; (child = table_next(&members->by_pid, &position));) {
      if (child->standing != STANDING_UNDECIDED)
        continue;
      const struct member *parent = table_get(&members->by_pid, (uint64_t)child->parent);
      if (parent && parent->standing == STANDING_MEMBER) {
        child->standing = STANDING_MEMBER;
        admitted = true;
      }
    }
  }
  size_t position = 0;
  for (struct member *other; (other = table_next(&members->by_pid, &position));)
    if (other->standing == STANDING_UNDECIDED)
      other->standing = STANDING_OUTSIDE;
}

int members_update(struct members *members, const struct target *target) {
  struct listing listing = {members, target};
  members->listing++;
  int error = target->kind == TARGET_CGROUP ? list_cgroup_tree(&listing) : list_proc(&listing);
  if (error < 0)
    return error;
  table_remove_if(&members->by_pid, destroy_if_gone, members);
  if (target->kind == TARGET_PID)
    admit_descendants(members);
  return 0;
}

void member_note_refusal(struct member *member, int refusal, uint64_t now_ns) {
  member->refusal = refusal;
  member->access_checked_ns = now_ns;
}

void member_check_access(struct member *member, uint64_t now_ns) {
  bool due = member->refusal && now_ns - member->access_checked_ns >= REFUSAL_MEMORY_NS;
  if (member->access_checked_ns && !due)
    return;
  int error = thread_check_access((struct thread_id){member->pid, member->pid});
  member_note_refusal(member, error_is_refusal(error) ? error : 0, now_ns);
}
