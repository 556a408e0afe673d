#include "unit.h"

#include "base/clock.h"
#include "base/util.h"
#include "base/worker.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>

static sem_t started, released, destroyed;

static void run_when_released(__attribute__((unused)) struct job *job) {
  sem_post(&started);
  sem_wait(&released);
}

static void note_destroyed(__attribute__((unused)) struct job *job) {
  sem_post(&destroyed);
}

static struct job jobs[3];

static struct worker *stuck_on_the_first_of_two_jobs(void) {
  struct worker *worker;
  sem_init(&started, 0, 0);
  sem_init(&released, 0, 0);
  sem_init(&destroyed, 0, 0);
  assert_int_equal(worker_create("test", 2, &worker), 0);
  for (int i = 0; i < 3; i++) {
    jobs[i] = (struct job){.run = run_when_released, .destroy = note_destroyed};
    assert_int_equal(worker_submit(worker, &jobs[i]), i < 2 ? 0 : -EAGAIN);
  }
  sem_wait(&started);
  return worker;
}

UNIT_TEST(jobs_come_back_in_order_and_wake_the_descriptor) {
  struct worker *worker = stuck_on_the_first_of_two_jobs();
  struct pollfd finished = {.fd = worker_fd(worker), .events = POLLIN};
  assert_true(worker_busy_ns(worker) > 0);
  for (int i = 0; i < 2; i++) {
    assert_int_equal(poll(&finished, 1, 0), 0);
    assert_null(worker_collect(worker));
    sem_post(&released);
    assert_int_equal(poll(&finished, 1, 60000), 1);
    assert_ptr_equal(worker_collect(worker), &jobs[i]);
  }
  assert_int_equal(worker_busy_ns(worker), 0);
  assert_true(worker_destroy(worker, 0));
  assert_int_equal(sem_trywait(&destroyed), -1);
}

UNIT_TEST(a_stuck_worker_is_left_to_destroy_its_own_jobs) {
  assert_false(worker_destroy(stuck_on_the_first_of_two_jobs(), NS_PER_MS));
  assert_int_equal(sem_trywait(&destroyed), -1);
  sem_post(&released);
  sem_wait(&destroyed);
  sem_wait(&destroyed);
  assert_int_equal(sem_trywait(&started), -1);
}

static void do_nothing(__attribute__((unused)) struct job *job) {}

UNIT_TEST(in_a_pool_a_stuck_group_holds_up_no_other) {
  struct worker *worker;
  struct job stuck[2 * WORKER_THREADS_MAX];
  struct job quick = {.run = do_nothing, .destroy = do_nothing, .group = 2};
  sem_init(&started, 0, 0);
  sem_init(&released, 0, 0);
  assert_int_equal(worker_create_pool("test", 100, &worker), 0);
  for (size_t i = 0; i < ARRAY_LENGTH(stuck); i++) {
    stuck[i] = (struct job){.run = run_when_released, .destroy = do_nothing, .group = 1};
    assert_int_equal(worker_submit(worker, &stuck[i]), 0);
  }
  for (int round = 0; round < 2; round++) {
    assert_int_equal(worker_submit(worker, &quick), 0);
    assert_int_equal(poll(&(struct pollfd){.fd = worker_fd(worker), .events = POLLIN}, 1, 60000),
                     1);
    assert_ptr_equal(worker_collect(worker), &quick);
  }
  for (size_t i = 0; i < ARRAY_LENGTH(stuck); i++)
    sem_post(&released);
  assert_true(worker_destroy(worker, 60 * NS_PER_S));
}

UNIT_MAIN(cmocka_unit_test(in_a_pool_a_stuck_group_holds_up_no_other),
          cmocka_unit_test(jobs_come_back_in_order_and_wake_the_descriptor),
          cmocka_unit_test(a_stuck_worker_is_left_to_destroy_its_own_jobs))
