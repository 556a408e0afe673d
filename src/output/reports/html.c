/* The page is the JSON report and the call trees, with the scripts in page/ that draw them. */
#include "output/reports/call_tree.h"
#include "output/snapshots/json.h"

#include <errno.h>
#include <string.h>

/* With more, a browser is slow to open the page. */
#define EVENT_NODES_MAX 200000
#define TASK_NODES_MAX 20000
#define TASK_GRAPHS_MAX 64

static const unsigned char page_start[] = {
#include "output/reports/page-start.inc"
};

static const unsigned char page_end[] = {
#include "output/reports/page-end.inc"
};

struct page {
  const struct report *report;
  yajl_gen json;
  struct intern names;
};

struct task_weight {
  uint32_t task;
  uint64_t weight;
};

/* Without a "<", no name can end the script element or open a comment in it. */
static void print_in_script(void *out, const char *text, size_t size) {
  for (size_t i = 0; i < size; i++) {
    if (text[i] == '<')
      fputs_unlocked("\\u003c", out);
    else
      fputc_unlocked(text[i], out);
  }
}

/* The larger of a node's shares of the two sides. No child's exceeds its parent's. */
static double prominence(const struct call_tree *tree, uint32_t id) {
  const struct call_node *root = call_tree_node(tree, CALL_TREE_ROOT);
  double share = 0;
  for (int side = 0; side < TREE_SIDES; side++)
    if (root->weight[side])
      share = LARGER(share, (double)call_tree_node(tree, id)->weight[side] / root->weight[side]);
  return share;
}

/* The least share, to a factor of two, at which no more than `max_nodes` remain. */
static double choose_least_share(const struct call_tree *tree, size_t max_nodes) {
  double least = 0;
  for (size_t kept = tree->nodes.count; kept > max_nodes;) {
    least = least ? 2 * least : 1e-8;
    kept = 0;
    for (uint32_t id = 0; id < tree->nodes.count; id++)
      kept += prominence(tree, id) >= least;
  }
  return least;
}

/* Callers come before their callees, five numbers to each. */
static void put_nodes(yajl_gen json, const struct call_tree *tree, uint32_t id, size_t depth,
                      double least_share) {
  const struct call_node *node = call_tree_node(tree, id);
  json_integer(json, depth);
  json_integer(json, node->name);
  json_integer(json, node->samples);
  json_integer(json, node->weight[TREE_NOW]);
  json_integer(json, node->weight[TREE_BASELINE]);
  for (id = node->first_child; id; id = call_tree_node(tree, id)->next_sibling)
    if (prominence(tree, id) >= least_share)
      put_nodes(json, tree, id, depth + 1, least_share);
}

static int put_graph(struct page *page, uint32_t event, const char *task, size_t max_nodes) {
  __attribute__((cleanup(call_tree_deinit))) struct call_tree tree;
  if (call_tree_init(&tree, &page->names, page->report, event, task) < 0)
    return -ENOMEM;
  yajl_gen json = page->json;
  double least_share = choose_least_share(&tree, max_nodes);
  yajl_gen_map_open(json);
  json_string(json, "event");
  json_put_name(json, page->report->recording->profile.events[event].name);
  json_string(json, "task");
  json_put_name(json, task ? task : "");
  json_string(json, "least_share");
  json_real(json, least_share, 3);
  json_member_open_array(json, "nodes");
  put_nodes(json, &tree, CALL_TREE_ROOT, 0, least_share);
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
  return 0;
}

static int compare_task_weights(const void *left, const void *right) {
  const struct task_weight *a = left, *b = right;
  int order = (a->weight < b->weight) - (a->weight > b->weight);
  return order ? order : (a->task > b->task) - (a->task < b->task);
}

static int put_task_graphs(struct page *page, uint32_t event) {
  const struct profile *profile = &page->report->recording->profile;
  CLEANUP_FREE struct task_weight *tasks = calloc(profile->texts.count, sizeof *tasks);
  if (!tasks)
    return -ENOMEM;
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    if (stack.labels.event != event || stack.labels.task == PROFILE_NO_TEXT)
      continue;
    tasks[stack.labels.task].task = stack.labels.task;
    tasks[stack.labels.task].weight += stack.weight;
  }
  qsort(tasks, profile->texts.count, sizeof *tasks, compare_task_weights);
  int error = 0;
  size_t most = SMALLER(profile->texts.count, (size_t)TASK_GRAPHS_MAX);
  for (size_t i = 0; !error && i < most && tasks[i].weight; i++)
    error = put_graph(page, event, profile_text(profile, tasks[i].task), TASK_NODES_MAX);
  return error;
}

static int put_graphs(struct page *page) {
  const struct report *report = page->report;
  int error = 0;
  json_member_open_array(page->json, "graphs");
  for (uint32_t event = 0; !error && event < report->recording->profile.event_count; event++) {
    error = put_graph(page, event, report->options.task, EVENT_NODES_MAX);
    if (!error && !report->options.task)
      error = put_task_graphs(page, event);
  }
  yajl_gen_array_close(page->json);
  return error;
}

static void put_names(const struct page *page) {
  json_member_open_array(page->json, "names");
  for (uint32_t id = 0; id < page->names.count; id++)
    json_put_name(page->json, intern_key(&page->names, id, NULL));
  yajl_gen_array_close(page->json);
  json_member_open_array(page->json, "kinds");
  for (uint32_t id = 0; id < page->names.count; id++)
    json_integer(page->json, *(uint32_t *)intern_value(&page->names, id));
  yajl_gen_array_close(page->json);
}

static int put_data(struct page *page) {
  const struct report *report = page->report;
  yajl_gen_map_open(page->json);
  if (json_put_report(page->json, report) < 0 || put_graphs(page) < 0)
    return -ENOMEM;
  put_names(page);
  json_member_integer(page->json, "top", report->options.top);
  json_string(page->json, "first_event");
  json_put_name(page->json,
                report->event < 0 ? "" : report->recording->profile.events[report->event].name);
  yajl_gen_map_close(page->json);
  return 0;
}

int html_write(const struct report *report) {
  struct json_writer writer;
  struct page page = {.report = report,
                      .json = json_writer_init(&writer, print_in_script, report->out)};
  call_tree_names_init(&page.names);
  fwrite(page_start, 1, sizeof page_start, report->out);
  int error = put_data(&page);
  if (!error)
    fwrite(page_end, 1, sizeof page_end, report->out);
  intern_deinit(&page.names);
  return error;
}
