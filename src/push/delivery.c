#include "push/delivery.h"

#include "base/hash.h"
#include "base/log.h"
#include "push/stop.h"

/* Half of what Pyroscope allows a tenant by default, in unpacked bytes. */
#define BYTES_PER_S (2 * MIB)
#define BURST_BYTES MIB
#define BACK_OFF_FIRST_NS (500 * NS_PER_MS)
#define BACK_OFF_MAX_NS (60 * NS_PER_S)
#define IMPATIENT_TRIES 5
#define COMPLAINT_SPACING_NS (600 * NS_PER_S)
/* A snapshot should take this part of its own span to send, so that a backlog shrinks. */
#define SPAN_DIVISOR 3
#define SPAN_MIN_NS (6 * NS_PER_S)

/* The profiles that are in flight together. */
struct flight {
  size_t count, bytes;
  size_t indexes[RECEIVER_IN_FLIGHT_MAX];
  const struct push_profile *profiles[RECEIVER_IN_FLIGHT_MAX];
  struct answer answers[RECEIVER_IN_FLIGHT_MAX];
};

/* Whatever is in flight may be repeated after a crash, so it is one profile if that keeps up.
 * Pyroscope answers only once it has written a segment, which by default takes half a second. */
static size_t flight_width(const struct delivery *delivery, const struct parcel *parcel) {
  uint64_t allowed_ns = LARGER(parcel->span_ns, SPAN_MIN_NS) / SPAN_DIVISOR;
  uint64_t needed_ns = delivery->round_trip_ns * parcel->profiles->count;
  return delivery->failures ? 1 : SMALLER(1 + needed_ns / allowed_ns, RECEIVER_IN_FLIGHT_MAX);
}

static void board(struct flight *flight, const struct parcel *parcel, size_t width) {
  flight->count = 0;
  flight->bytes = 0;
  for (size_t i = 0; i < parcel->profiles->count && flight->count < width; i++) {
    const struct push_profile *profile = &parcel->profiles->items[i];
    if (parcel->position->marks[i] != MARK_PENDING)
      continue;
    if (flight->count && flight->bytes + profile->unpacked_size > BURST_BYTES)
      return;
    flight->bytes += profile->unpacked_size;
    flight->indexes[flight->count] = i;
    flight->profiles[flight->count++] = profile;
  }
}

/* Returns the answer of a profile that stays pending, or NULL. */
static const struct answer *settle(struct delivery *delivery, const struct parcel *parcel,
                                   const struct flight *flight) {
  const struct answer *failure = NULL;
  for (size_t i = 0; i < flight->count; i++) {
    const struct answer *answer = &flight->answers[i];
    if (answer->verdict == VERDICT_STORED) {
      delivery->stored_profiles++;
    } else if (answer->verdict == VERDICT_REFUSED) {
      delivery->refused_profiles++;
      log_message(LOG_LEVEL_WARNING, "gave up the %s profile of %s in %s: %s",
                  flight->profiles[i]->event, flight->profiles[i]->service, parcel->name,
                  answer->reason.text);
    } else {
      failure = answer;
      continue;
    }
    parcel->position->marks[flight->indexes[i]] = MARK_SETTLED;
  }
  return failure;
}

/* The random half keeps a fleet from coming back all at once. */
static uint64_t back_off_ns(unsigned failures) {
  uint64_t longest = SMALLER(BACK_OFF_FIRST_NS << SMALLER(failures - 1, 16), BACK_OFF_MAX_NS);
  return longest / 2 + hash_u64(clock_monotonic_ns()) % (longest / 2);
}

static int back_off(struct delivery *delivery, const struct answer *answer,
                    struct problem *problem) {
  uint64_t now_ns = clock_monotonic_ns();
  delivery->failures++;
  if (!delivery->patient &&
      (answer->verdict == VERDICT_SET_UP || delivery->failures == IMPATIENT_TRIES))
    return problem_set(problem, -ECOMM, "cannot push: %s", answer->reason.text);
  if (delivery->failures == 1 || now_ns - delivery->complained_ns > COMPLAINT_SPACING_NS) {
    log_message(LOG_LEVEL_WARNING, "cannot push, and will try again: %s", answer->reason.text);
    delivery->complained_ns = now_ns;
  }
  uint64_t wait_ns = back_off_ns(delivery->failures);
  delivery->next_ns = LARGER(delivery->next_ns, now_ns + LARGER(wait_ns, answer->retry_after_ns));
  return 0;
}

static int send_flight(struct delivery *delivery, const struct parcel *parcel,
                       struct problem *problem) {
  struct flight flight;
  board(&flight, parcel, flight_width(delivery, parcel));
  uint64_t start_ns = clock_monotonic_ns();
  receiver_send(delivery->receiver, flight.profiles, flight.count, flight.answers);
  uint64_t end_ns = clock_monotonic_ns();
  delivery->next_ns = end_ns + flight.bytes * NS_PER_S / BYTES_PER_S;
  const struct answer *failure = settle(delivery, parcel, &flight);
  int error =
      parcel->positions ? positions_save_marks(parcel->positions, parcel->position, problem) : 0;
  if (error < 0)
    return error;
  if (failure && failure->verdict != VERDICT_OUT_OF_TIME)
    return back_off(delivery, failure, problem);
  if (delivery->failures)
    log_message(LOG_LEVEL_NOTICE, "the receiver answers again, at try %u", delivery->failures + 1);
  delivery->failures = 0;
  if (failure)
    return problem_set(problem, -ETIME, "%s", failure->reason.text);
  delivery->round_trip_ns = end_ns - start_ns;
  return 0;
}

int delivery_send(struct delivery *delivery, const struct parcel *parcel, struct problem *problem) {
  int error = 0;
  while (!error && position_is_pending(parcel->position)) {
    if (!stop_wait(delivery->stop, -1, clock_ns_until(delivery->next_ns)))
      return problem_set(problem, -EINTR, "stopped before all was sent");
    error = send_flight(delivery, parcel, problem);
  }
  return error;
}
