#include "config/scanner.h"

#include "base/util.h"

#include <errno.h>
#include <string.h>

#define BLANKS " \t\b"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define WORD_BYTES DIGITS "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

int scanner_init(struct scanner *scanner, const char *text) {
  *scanner = (struct scanner){.at = text, .line = 1, .text = calloc(strlen(text) + 1, 1)};
  return scanner->text ? 0 : -ENOMEM;
}

void scanner_deinit(struct scanner *scanner) {
  free(scanner->text);
  scanner->text = NULL;
}

static size_t newline_length(const char *at) {
  if (*at == '\n')
    return 1;
  return at[0] == '\r' && at[1] == '\n' ? 2 : 0;
}

static bool is_sign(char byte) {
  return byte == '+' || byte == '-';
}

/* An exponent counts only after a fraction, and only with its sign. */
static size_t number_length(const char *at) {
  if (at[0] == '0' && (at[1] == 'x' || at[1] == 'X') && strspn(at + 2, HEX_DIGITS))
    return 2 + strspn(at + 2, HEX_DIGITS);
  size_t sign = is_sign(*at), length = sign + strspn(at + sign, DIGITS);
  if (at[length] != '.' || !strspn(at + length + 1, DIGITS))
    return length > sign ? length : 0;
  length += 1 + strspn(at + length + 1, DIGITS);
  const char *rest = at + length;
  if ((*rest == 'e' || *rest == 'E') && is_sign(rest[1]) && strspn(rest + 2, DIGITS))
    length += 2 + strspn(rest + 2, DIGITS);
  return length;
}

static bool take(struct scanner *scanner, enum token_kind kind, size_t length) {
  scanner->kind = kind;
  memcpy(scanner->text, scanner->at, length);
  scanner->text[length] = '\0';
  scanner->at += length;
  return true;
}

/* A string may hold line ends; after an escaped one, the next line's indentation is left out. */
static bool scan_string(struct scanner *scanner) {
  const char *at = scanner->at + 1;
  char *to = scanner->text;
  unsigned lines = 0;
  while (*at && *at != '"') {
    if (at[0] == '\\' && at[1] == '\n') {
      at += 2 + strspn(at + 2, BLANKS);
      lines++;
      continue;
    }
    at += at[0] == '\\' && at[1];
    lines += *at == '\n';
    *to++ = *at++;
  }
  *to = '\0';
  scanner->no_closing_quote = !*at;
  if (scanner->no_closing_quote)
    return false;
  scanner->kind = TOKEN_STRING;
  scanner->at = at + 1;
  scanner->line += lines;
  return true;
}

static bool scan_word_or_number(struct scanner *scanner) {
  static const char *const booleans[] = {"false", "true", "no", "yes", "off", "on"};
  size_t word = strspn(scanner->at, WORD_BYTES), number = number_length(scanner->at);
  if (number && number >= word)
    return take(scanner, TOKEN_NUMBER, number);
  /* Bare addresses come out as several values, which matters only to other plugins. This one
   * would otherwise come out as none. */
  if (starts_with(scanner->at, "::"))
    word = 2;
  if (!word)
    return false;
  take(scanner, TOKEN_WORD, word);
  for (size_t i = 0; i < ARRAY_LENGTH(booleans); i++)
    if (strcmp(scanner->text, booleans[i]) == 0)
      scanner->kind = i % 2 ? TOKEN_TRUE : TOKEN_FALSE;
  return true;
}

static bool scan_token(struct scanner *scanner) {
  size_t newline = newline_length(scanner->at);
  scanner->token_line = scanner->line;
  if (newline) {
    scanner->line++;
    return take(scanner, TOKEN_NEWLINE, newline);
  }
  switch (*scanner->at) {
  case '\0':
    return take(scanner, TOKEN_END, 0);
  case '<':
    return take(scanner, TOKEN_OPEN, 1);
  case '>':
    return take(scanner, TOKEN_CLOSE, 1);
  case '/':
    return take(scanner, TOKEN_SLASH, 1);
  case '"':
    return !scanner->no_closing_quote && scan_string(scanner);
  default:
    return scan_word_or_number(scanner);
  }
}

void scanner_next(struct scanner *scanner) {
  for (;;) {
    scanner->at += strspn(scanner->at, BLANKS);
    if (*scanner->at == '#')
      scanner->at += strcspn(scanner->at, "\n");
    if (*scanner->at == '\\' && newline_length(scanner->at + 1)) {
      scanner->at += 1 + newline_length(scanner->at + 1);
      scanner->line++;
    } else if (scan_token(scanner)) {
      return;
    } else {
      scanner->stray = *scanner->at++;
    }
  }
}
