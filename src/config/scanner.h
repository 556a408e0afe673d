/* Splits text into tokens as collectd 5.12 does, oddities included. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum token_kind {
  TOKEN_END,
  TOKEN_NEWLINE,
  TOKEN_OPEN,
  TOKEN_CLOSE,
  TOKEN_SLASH,
  TOKEN_WORD,
  TOKEN_STRING,
  TOKEN_NUMBER,
  TOKEN_TRUE,
  TOKEN_FALSE,
};

struct scanner {
  const char *at;
  unsigned line;
  bool no_closing_quote; /* anywhere in the rest of the text */
  char stray;            /* the last character that belonged to no token; collectd skips them */
  /* The current token. */
  enum token_kind kind;
  unsigned token_line;
  char *text; /* without quotes and escapes */
};

/* `text` outlives the scanner. */
int scanner_init(struct scanner *scanner, const char *text);
void scanner_deinit(struct scanner *scanner);
void scanner_next(struct scanner *scanner);
