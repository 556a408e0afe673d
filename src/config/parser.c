#include "config/parser.h"

#include "config/scanner.h"

#include <errno.h>
#include <string.h>

struct parser {
  struct scanner scanner;
  struct config_error *error;
};

static int unexpected(struct parser *parser, const char *wanted) {
  const struct scanner *scanner = &parser->scanner;
  struct problem *problem = &parser->error->problem;
  parser->error->line = scanner->token_line;
  if (scanner->kind == TOKEN_END || scanner->kind == TOKEN_NEWLINE)
    return problem_set(problem, -EINVAL, "expected %s before the end of the %s", wanted,
                       scanner->kind == TOKEN_END ? "file" : "line");
  return problem_set(problem, -EINVAL, "expected %s, not \"%.60s\"%s", wanted, scanner->text,
                     scanner->kind == TOKEN_SLASH ? "; a path needs quotes" : "");
}

static int expect(struct parser *parser, enum token_kind kind, const char *wanted) {
  if (parser->scanner.kind != kind)
    return unexpected(parser, wanted);
  scanner_next(&parser->scanner);
  return 0;
}

static int parse_values(struct scanner *scanner, struct setting *setting) {
  for (int error = 0; error == 0; scanner_next(scanner)) {
    if (scanner->kind == TOKEN_WORD || scanner->kind == TOKEN_STRING)
      error = setting_add_string(setting, scanner->text);
    else if (scanner->kind == TOKEN_NUMBER)
      error = setting_add_number(setting, strtod(scanner->text, NULL));
    else if (scanner->kind == TOKEN_TRUE || scanner->kind == TOKEN_FALSE)
      error = setting_add_boolean(setting, scanner->kind == TOKEN_TRUE);
    else
      return 0;
  }
  return -ENOMEM;
}

/* An option, or the opening line of a block after its "<". It becomes the parent's last child. */
static int parse_line(struct parser *parser, struct setting *parent, bool opens_block) {
  struct scanner *scanner = &parser->scanner;
  if (scanner->kind != TOKEN_WORD)
    return unexpected(parser, "a key");
  struct setting *setting = setting_add_child(parent, scanner->text);
  if (!setting)
    return -ENOMEM;
  setting->line = scanner->token_line;
  scanner->stray = '\0';
  scanner_next(scanner);
  int error = parse_values(scanner, setting);
  setting->stray = scanner->stray;
  if (error == 0 && opens_block)
    error = expect(parser, TOKEN_CLOSE, "\">\"");
  else if (error == 0 && !setting->value_count)
    error = unexpected(parser, "a value");
  return error < 0 ? error : expect(parser, TOKEN_NEWLINE, "a line break");
}

/* After the "</". */
static int parse_block_end(struct parser *parser, const struct setting *block) {
  const struct scanner *scanner = &parser->scanner;
  if (scanner->kind != TOKEN_WORD)
    return unexpected(parser, "the name of a block");
  if (!block->key || strcmp(scanner->text, block->key) != 0) {
    struct problem *problem = &parser->error->problem;
    parser->error->line = scanner->token_line;
    if (!block->key)
      return problem_set(problem, -EINVAL, "</%.60s> closes no block", scanner->text);
    return problem_set(problem, -EINVAL,
                       "expected </%.60s>, in the letter case of line %u, not </%.60s>", block->key,
                       block->line, scanner->text);
  }
  scanner_next(&parser->scanner);
  int error = expect(parser, TOKEN_CLOSE, "\">\"");
  return error < 0 ? error : expect(parser, TOKEN_NEWLINE, "a line break");
}

static int refuse_block(struct parser *parser, const struct setting *block, const char *fault) {
  parser->error->line = block->line;
  return problem_set(&parser->error->problem, -EINVAL, "<%.60s> %s", block->key, fault);
}

static int parse_contents(struct parser *parser, struct setting *block, unsigned depth) {
  struct scanner *scanner = &parser->scanner;
  if (depth > SETTING_DEPTH_MAX)
    return refuse_block(parser, block, "is nested too deeply");
  while (scanner->kind != TOKEN_END) {
    bool opens_block = scanner->kind == TOKEN_OPEN;
    if (scanner->kind == TOKEN_NEWLINE) {
      scanner_next(scanner);
      continue;
    }
    if (opens_block)
      scanner_next(scanner);
    if (opens_block && scanner->kind == TOKEN_SLASH) {
      scanner_next(scanner);
      return parse_block_end(parser, block);
    }
    int error = parse_line(parser, block, opens_block);
    if (error == 0 && opens_block)
      error = parse_contents(parser, &block->children[block->child_count - 1], depth + 1);
    if (error < 0)
      return error;
  }
  return depth ? refuse_block(parser, block, "is never closed") : 0;
}

int config_parse(const char *text, struct setting *root, struct config_error *ret_error) {
  struct parser parser = {.error = ret_error};
  int error = scanner_init(&parser.scanner, text);
  if (error == 0) {
    scanner_next(&parser.scanner);
    error = parse_contents(&parser, root, 0);
  }
  scanner_deinit(&parser.scanner);
  if (error == -ENOMEM)
    *ret_error = (struct config_error){.problem = {"out of memory"}};
  return error;
}
