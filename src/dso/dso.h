/* A dso is one body of code as we have read it: a program or library together with its debug file,
 * the vdso, the kernel, or a JIT's output. There is one for each, whoever maps it and whenever.
 *
 * What we keep of it is its unwind rows, a page of code at a time. The symbolizer compiles a page
 * when an address in it is first seen. Pages of all dsos share one cap, and the page that has gone
 * longest without a new address goes first. Names are not kept here but with each address. */
#pragma once

#include "base/jobs.h"
#include "dso/dso_file.h"

#include <sys/queue.h>

struct rows_page;

struct dso {
  uint64_t key;
  size_t references;
  size_t mappers; /* the mapped files in use that lead to it */
  struct dso_file file;
  struct table pages; /* by address */
  size_t running_jobs;
  bool must_be_closed; /* the symbolizer has it open, and should not once nobody maps it */
  bool reported;       /* as unreadable */

  /* The rest belongs to those who name its addresses. */
  bool has_locations, being_named;
  bool has_tickets; /* a JIT's locations await names, as in profile/late_names.h */
  bool tickets_due; /* its next job is to be followed by one that asks for those */
  bool has_ended;   /* the JIT's process, or its time as one user */
  uint32_t *unnamed;
  size_t unnamed_count, unnamed_capacity;
  uint64_t next_naming_ns;
  uint32_t profile_pass, path_text, build_id_text;

  char path[];
};

struct dsos {
  struct symbolizer *symbolizer;
  struct jobs *jobs;
  uint64_t now_ns;
  struct table by_key;
  size_t bytes; /* without the pages */
  TAILQ_HEAD(, rows_page) pages_by_use;
  size_t page_bytes, max_page_bytes;
  bool some_unmapped; /* of those that must be closed */
};

void dsos_init(struct dsos *dsos, struct symbolizer *symbolizer, struct jobs *jobs,
               size_t max_page_bytes);
void dsos_deinit(struct dsos *dsos);

/* Returns a reference, or NULL without memory. Files that differ in neither path, keys nor `serial`
 * are one dso. With no key it stands for a file that has not been read. */
struct dso *dsos_get(struct dsos *dsos, const struct dso_file *file, uint64_t serial);
struct dso *dso_hold(struct dso *dso);
/* Accepts NULL. */
void dso_release(struct dsos *dsos, struct dso *dso);

/* Counts it as a drop, once, and says why in the debug log. */
void dso_report_unreadable(struct dso *dso, int error);

/* The rule lasts until the next call. -EAGAIN while its page is being compiled, by the job
 * `*ret_job` if that could be started. */
int dso_find_rule(struct dsos *dsos, struct dso *dso, uint64_t position, const struct rule **ret,
                  uint64_t *ret_job);
/* Has the symbolizer let go of its files. */
void dso_close(struct dsos *dsos, struct dso *dso);

/* The start of every job that asks the symbolizer about a dso. */
struct dso_job {
  struct delivered_job base;
  struct symbolizer *symbolizer;
  struct dso_file file;
  int error;
  bool damaged;
};

/* `size` is that of the structure which begins with it. The rest of that is zero. The caller
 * sets `run`, and `deliver` if there is a result. */
void *dso_job_create(struct dsos *dsos, const struct dso_file *file, size_t size);
/* Serves as a job's `destroy`, and is the end of any other. */
void dso_job_destroy(struct job *job);
/* As jobs_start. `dso` is held until dso_job_finish, which the delivery must call. */
int dso_job_start(struct dsos *dsos, struct dso *dso, struct dso_job *job, uint64_t *ret_number);
void dso_job_finish(struct dsos *dsos, struct dso *dso, const struct dso_job *job);
