#include "push/answer.h"

#include "counters/json.h"
#include "output/reports/names.h"

#define REASON_END_BYTES 300

/* Only Pyroscope's own word, in the form of the Connect protocol, condemns a profile. A bare 400
 * may come from anything on the way, and would cost every profile. */
static enum verdict judge_refusal(long status, const char *code, const char *message) {
  if (code && strstr(message, "outside of ingestion window"))
    return VERDICT_OUT_OF_TIME;
  /* Waiting for room for one new series would hold up all the others. */
  if (code && (strcmp(code, "invalid_argument") == 0 || strstr(message, "active series limit")))
    return VERDICT_REFUSED;
  if (status == 413)
    return VERDICT_REFUSED;
  return status == 408 || status == 429 || status >= 500 ? VERDICT_LATER : VERDICT_SET_UP;
}

static void read_refusal(struct answer *answer, long status, const char *body, size_t size) {
  yajl_val error = NULL;
  if (json_parse(body, size, &error, &answer->reason) < 0)
    error = NULL;
  const char *message = json_text(json_member(error, "message"));
  const char *code = message ? json_text(json_member(error, "code")) : NULL;
  answer->verdict = judge_refusal(status, code, message);
  char shown[REASON_END_BYTES + 1];
  if (message) /* the cause comes after the labels */
    message += strlen(message) - SMALLER(strlen(message), REASON_END_BYTES);
  CLEANUP_FREE char *first_line = strndup(body, strcspn(body, "\r\n"));
  name_escape(message ?: first_line ?: "", shown, sizeof shown);
  problem_set(&answer->reason, 0, "HTTP status %ld%s%s", status, shown[0] ? ": " : "", shown);
  yajl_tree_free(error);
}

void answer_read(struct answer *answer, long status, const char *content_type, const char *body,
                 size_t size) {
  if (status != 200) {
    read_refusal(answer, status, body, size);
  } else if (content_type && starts_with(content_type, PUSH_CONTENT_TYPE)) {
    answer->verdict = VERDICT_STORED;
  } else {
    answer->verdict = VERDICT_SET_UP;
    problem_set(&answer->reason, 0, "the answer is not Pyroscope's, but of the type %s",
                content_type ?: "(none)");
  }
}
