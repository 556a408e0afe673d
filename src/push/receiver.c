#include "push/receiver.h"

#include "base/file.h"
#include "base/log.h"
#include "push/libcurl.h"

#include <stdio.h>
#include <sys/stat.h>

#define PUSH_PATH "/push.v1.PusherService/Push"
#define BEARER "Bearer "
#define CONNECT_TIMEOUT_S 10L
#define REQUEST_TIMEOUT_S 30L
#define POLL_MS 1000
#define RETRY_AFTER_MAX_S 300
#define CREDENTIALS_MAX_BYTES (16 * KIB)
/* A refusal quotes the profile's labels. */
#define REPLY_MAX_BYTES (64 * KIB)

struct transfer {
  CURL *handle; /* NULL until it is first needed */
  CURLcode result;
  char error[CURL_ERROR_SIZE];
  size_t reply_size;
  char reply[REPLY_MAX_BYTES + 1];
};

struct receiver {
  struct receiver_options options;
  struct libcurl curl;
  char *url;
  struct curl_slist *headers;
  CURLM *multi; /* keeps the connections open */
  struct transfer transfers[RECEIVER_IN_FLIGHT_MAX];
};

static int out_of_memory(struct problem *problem) {
  return problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
}

static bool has_control_character(const char *text) {
  while ((unsigned char)*text >= ' ' && *text != 0x7f)
    text++;
  return *text;
}

/* `*ret` is NULL when no file is named. No message quotes the file. */
static int read_credentials(const char *path, char **ret, struct problem *problem) {
  size_t size;
  int error = path ? file_read(path, CREDENTIALS_MAX_BYTES, ret, &size) : 0;
  if (error < 0)
    return problem_set(problem, error, "cannot read %s: %s", path, strerror(-error));
  if (!path)
    return 0;
  char *line = *ret;
  while (size && (line[size - 1] == '\n' || line[size - 1] == '\r'))
    line[--size] = '\0';
  if (strlen(line) != size || has_control_character(line) ||
      !(starts_with(line, BEARER) || strchr(line, ':')))
    return problem_set(problem, -EBADMSG, "%s must hold one line: USER:PASSWORD or Bearer TOKEN",
                       path);
  return 0;
}

static bool url_has(const struct libcurl *curl, CURLU *url, CURLUPart part) {
  char *text = NULL;
  bool found = curl->url_get(url, part, &text, 0) == CURLUE_OK;
  curl->free(text);
  return found;
}

/* No message quotes the address, which may hold a password. */
static int check_url(const struct libcurl *curl, const char *text, struct problem *problem) {
  CURLU *url = curl->url();
  if (!url)
    return out_of_memory(problem);
  int error = 0;
  if (!(starts_with(text, "http://") || starts_with(text, "https://")) || strpbrk(text, "?#") ||
      curl->url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK)
    error = problem_set(problem, -EINVAL,
                        "URL must be Pyroscope's address, such as http://pyroscope:4040");
  else if (url_has(curl, url, CURLUPART_USER) || url_has(curl, url, CURLUPART_PASSWORD))
    error = problem_set(problem, -EINVAL,
                        "every user can see a password in the URL; put it in a file, and name that "
                        "with --credentials");
  curl->url_cleanup(url);
  return error;
}

static int check_file(const char *path, struct problem *problem) {
  struct stat status;
  if (access(path, R_OK) < 0 || stat(path, &status) < 0)
    return problem_set(problem, negative_errno(), "cannot read %s: %s", path, strerror(errno));
  if (!S_ISREG(status.st_mode))
    return problem_set(problem, -EINVAL,
                       "%s must be a regular file, since it is read more than once", path);
  return 0;
}

static int check_files(const struct receiver_options *options, struct problem *problem) {
  const char *const paths[] = {options->ca_file, options->client_cert_file,
                               options->credentials_file};
  for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
    int error = paths[i] ? check_file(paths[i], problem) : 0;
    if (error < 0)
      return error;
  }
  CLEANUP_FREE char *credentials = NULL;
  int error = read_credentials(options->credentials_file, &credentials, problem);
  if (!error && credentials && starts_with(options->url, "http://"))
    log_message(LOG_LEVEL_WARNING, "the credentials travel unencrypted; https:// would hide them");
  return error;
}

static bool add_header(struct receiver *receiver, const char *name, const char *value) {
  CLEANUP_FREE char *line = NULL;
  if (asprintf(&line, "%s:%s%s", name, value[0] ? " " : "", value) < 0) {
    line = NULL;
    return false;
  }
  struct curl_slist *headers = receiver->curl.slist_append(receiver->headers, line);
  if (headers)
    receiver->headers = headers;
  return headers;
}

static int prepare(struct receiver *receiver, struct problem *problem) {
  const struct receiver_options *options = &receiver->options;
  if (options->tenant && (!options->tenant[0] || has_control_character(options->tenant)))
    return problem_set(problem, -EINVAL, "--tenant takes a name, not '%s'", options->tenant);
  int error = libcurl_load(&receiver->curl, problem);
  if (!error)
    error = check_url(&receiver->curl, options->url, problem);
  if (!error)
    error = check_files(options, problem);
  if (error < 0)
    return error;
  int length = (int)strlen(options->url);
  while (options->url[length - 1] == '/')
    length--;
  if (asprintf(&receiver->url, "%.*s" PUSH_PATH, length, options->url) < 0)
    receiver->url = NULL;
  receiver->multi = receiver->curl.multi_init();
  bool ready = receiver->url && receiver->multi &&
               add_header(receiver, "Content-Type", PUSH_CONTENT_TYPE) &&
               add_header(receiver, "Expect", "") &&
               (!options->tenant || add_header(receiver, "X-Scope-OrgID", options->tenant));
  return ready ? 0 : out_of_memory(problem);
}

int receiver_create(const struct receiver_options *options, struct receiver **ret,
                    struct problem *problem) {
  struct receiver *receiver = calloc(1, sizeof *receiver);
  if (!receiver)
    return out_of_memory(problem);
  receiver->options = *options;
  int error = prepare(receiver, problem);
  if (error < 0)
    receiver_destroy(receiver);
  else
    *ret = receiver;
  return error;
}

void receiver_destroy(struct receiver *receiver) {
  if (!receiver)
    return;
  for (size_t i = 0; i < RECEIVER_IN_FLIGHT_MAX; i++)
    if (receiver->transfers[i].handle)
      receiver->curl.easy_cleanup(receiver->transfers[i].handle);
  if (receiver->multi)
    receiver->curl.multi_cleanup(receiver->multi);
  if (receiver->headers)
    receiver->curl.slist_free_all(receiver->headers);
  free(receiver->url);
  free(receiver);
}

static size_t keep_reply(const char *bytes, size_t one, size_t size, void *context) {
  struct transfer *transfer = context;
  size_t kept = SMALLER(one * size, REPLY_MAX_BYTES - transfer->reply_size);
  memcpy(transfer->reply + transfer->reply_size, bytes, kept);
  transfer->reply_size += kept;
  transfer->reply[transfer->reply_size] = '\0';
  return one * size;
}

static bool set_credentials(const struct libcurl *curl, CURL *handle, const char *credentials) {
  const char *token = starts_with(credentials, BEARER) ? credentials + strlen(BEARER) : NULL;
  return !curl->easy_setopt(handle, CURLOPT_HTTPAUTH, token ? CURLAUTH_BEARER : CURLAUTH_BASIC) &&
         !curl->easy_setopt(handle, CURLOPT_USERPWD, token ? NULL : credentials) &&
         !curl->easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, token);
}

static bool has_ca_bundle(const struct libcurl *curl, CURL *handle) {
  const char *path = NULL;
#if CURL_AT_LEAST_VERSION(7, 84, 0)
  curl->easy_getinfo(handle, CURLINFO_CAINFO, &path);
#else
  (void)curl;
  (void)handle;
#endif
  return path && access(path, R_OK) == 0;
}

static bool set_tls(const struct receiver *receiver, CURL *handle) {
  const struct libcurl *curl = &receiver->curl;
  const struct receiver_options *options = &receiver->options;
  /* While it also has a folder of certificates, libcurl parses the bundle for each connection. */
  if (options->ca_file || has_ca_bundle(curl, handle))
    curl->easy_setopt(handle, CURLOPT_CAPATH, NULL);
  return (!options->ca_file || !curl->easy_setopt(handle, CURLOPT_CAINFO, options->ca_file)) &&
         !curl->easy_setopt(handle, CURLOPT_SSLCERT, options->client_cert_file);
}

/* libcurl's defaults stand: it checks certificates, follows no redirect, and takes its proxy from
 * the environment. */
static bool open_handle(struct receiver *receiver, struct transfer *transfer) {
  const struct libcurl *curl = &receiver->curl;
  CURL *handle = curl->easy_init();
  bool ready = handle && !curl->easy_setopt(handle, CURLOPT_URL, receiver->url) &&
               !curl->easy_setopt(handle, CURLOPT_HTTPHEADER, receiver->headers) &&
               !curl->easy_setopt(handle, CURLOPT_USERAGENT, "cpustall/" CPUSTALL_VERSION) &&
               !curl->easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S) &&
               !curl->easy_setopt(handle, CURLOPT_TIMEOUT, REQUEST_TIMEOUT_S) &&
               !curl->easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->error) &&
               !curl->easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_reply) &&
               !curl->easy_setopt(handle, CURLOPT_WRITEDATA, transfer) && set_tls(receiver, handle);
  if (ready)
    transfer->handle = handle;
  else
    curl->easy_cleanup(handle);
  return ready;
}

static bool start_transfer(struct receiver *receiver, struct transfer *transfer,
                           const struct push_profile *profile, const char *credentials) {
  const struct libcurl *curl = &receiver->curl;
  return (transfer->handle || open_handle(receiver, transfer)) &&
         !curl->easy_setopt(transfer->handle, CURLOPT_POSTFIELDS, profile->body) &&
         !curl->easy_setopt(transfer->handle, CURLOPT_POSTFIELDSIZE, (long)profile->size) &&
         (!credentials || set_credentials(curl, transfer->handle, credentials)) &&
         !curl->multi_add_handle(receiver->multi, transfer->handle);
}

static void run_transfers(struct receiver *receiver, size_t count) {
  const struct libcurl *curl = &receiver->curl;
  int running, left;
  while (curl->multi_perform(receiver->multi, &running) == CURLM_OK && running)
    if (curl->multi_poll(receiver->multi, NULL, 0, POLL_MS, NULL) != CURLM_OK)
      break;
  for (const CURLMsg *done; (done = curl->multi_info_read(receiver->multi, &left));)
    for (size_t i = 0; i < count; i++)
      if (receiver->transfers[i].handle == done->easy_handle)
        receiver->transfers[i].result = done->data.result;
}

static bool is_set_up_fault(CURLcode result) {
  return result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CERTPROBLEM ||
         result == CURLE_SSL_CACERT_BADFILE;
}

static void read_answer(const struct libcurl *curl, const struct transfer *transfer,
                        struct answer *answer) {
  if (transfer->result != CURLE_OK) {
    answer->verdict = is_set_up_fault(transfer->result) ? VERDICT_SET_UP : VERDICT_LATER;
    problem_set(&answer->reason, 0, "%s",
                transfer->error[0] ? transfer->error : curl->easy_strerror(transfer->result));
    return;
  }
  long status = 0;
  const char *type = NULL;
  curl_off_t retry_after_s = 0;
  curl->easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
  curl->easy_getinfo(transfer->handle, CURLINFO_CONTENT_TYPE, &type);
  curl->easy_getinfo(transfer->handle, CURLINFO_RETRY_AFTER, &retry_after_s);
  if (retry_after_s > 0)
    answer->retry_after_ns = (uint64_t)SMALLER(retry_after_s, RETRY_AFTER_MAX_S) * NS_PER_S;
  answer_read(answer, status, type, transfer->reply, transfer->reply_size);
}

void receiver_send(struct receiver *receiver, const struct push_profile *const *profiles,
                   size_t count, struct answer *ret) {
  /* Read each time, so that they can be changed without a restart. */
  CLEANUP_FREE char *credentials = NULL;
  struct answer unsent = {.verdict = VERDICT_SET_UP};
  int error = read_credentials(receiver->options.credentials_file, &credentials, &unsent.reason);
  for (size_t i = 0; i < count; i++)
    ret[i] = unsent;
  if (error < 0)
    return;
  for (size_t i = 0; i < count; i++) {
    struct transfer *transfer = &receiver->transfers[i];
    transfer->error[0] = '\0';
    transfer->reply[0] = '\0';
    transfer->reply_size = 0;
    bool started = start_transfer(receiver, transfer, profiles[i], credentials);
    transfer->result = started ? CURLE_AGAIN : CURLE_FAILED_INIT;
  }
  run_transfers(receiver, count);
  for (size_t i = 0; i < count; i++) {
    struct transfer *transfer = &receiver->transfers[i];
    read_answer(&receiver->curl, transfer, &ret[i]);
    receiver->curl.multi_remove_handle(receiver->multi, transfer->handle);
  }
}
