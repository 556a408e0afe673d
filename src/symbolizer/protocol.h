/* What the plugin or the command says to the symbolizer, and what it answers.
 *
 * The symbolizer starts with one socket. Over it, it is handed further sockets, each of which then
 * carries one request at a time: a struct request, perhaps with a descriptor, and `size` bytes;
 * then a struct reply and its bytes. Both ends come from one build, so structures go as they are.
 *
 * The symbolizer is a cache. It may forget any file at any time, and then answers -ENOKEY, upon
 * which the client opens the file again. A restart is just the forgetting of all of them. */
#pragma once

#include "samples/record.h"
#include "unwind/rule.h"

#define SYMBOLIZER_NAME "cpustall-symbolizer"
/* Its first argument. Change it with anything in this file, or in struct rule. */
#define SYMBOLIZER_PROTOCOL "4"
#define SYMBOLIZER_SOCKET_FD 3

/* Longer names are cut. */
#define SYMBOL_NAME_MAX 1024

enum request_kind {
  /* Does nothing, to show that the symbolizer lives. */
  REQUEST_PING,
  /* Takes the descriptor as `file`, in the file_format `argument`. The bytes are the names of
   * symbols to look up, each with its NUL. Answers a struct file_description. */
  REQUEST_OPEN,
  /* Answers the CRC-32 of the file, as .gnu_debuglink has it. */
  REQUEST_CHECKSUM,
  /* Answers a struct rows_header and its arrays, for the page at the address `argument`. */
  REQUEST_ROWS,
  /* The bytes are addresses. Answers a struct address_name and its frames for each. */
  REQUEST_NAMES,
  REQUEST_CLOSE,
  /* The rest are for the command alone, since debug information can take gigabytes. */
  /* Answers a struct source_description. */
  REQUEST_DESCRIBE_SOURCE,
  /* Takes the descriptor as the supplement that the description of `file` asks for. */
  REQUEST_ADD_SUPPLEMENT,
  /* As REQUEST_NAMES, with inlined calls, source files and lines. */
  REQUEST_SOURCE,
  /* Answers a struct bolt_description. */
  REQUEST_DESCRIBE_FOR_BOLT,
  /* The bytes are addresses. Answers for each the 64-bit start of its function, then llvm-bolt's
   * name for that with its NUL. The name is empty where there is none. */
  REQUEST_BOLT_NAMES,
};

enum file_format {
  FORMAT_ELF,
  FORMAT_VDSO, /* comes with no descriptor: the symbolizer has its own */
  FORMAT_KALLSYMS,
  FORMAT_PERF_MAP,
  FORMAT_JITDUMP,
};

struct request {
  uint32_t kind; /* enum request_kind */
  uint32_t size;
  uint64_t file, debug_file; /* keys that the client chose; 0 for none */
  uint64_t argument;
};

struct reply {
  int32_t error; /* 0 or a negative errno; -EOWNERDEAD is the last word before a crash */
  uint32_t size;
  uint32_t damaged; /* part of the file was corrupt or over a cap, and was left out */
  uint32_t cache_kib;
};

#define NAMES_PER_REQUEST_MAX 1024
#define REQUEST_MAX_BYTES (NAMES_PER_REQUEST_MAX * sizeof(uint64_t))
#define REPLY_MAX_BYTES (8 << 20)

#define CODE_SEGMENTS_MAX 8
#define LOOKED_UP_SYMBOLS_MAX 64

/* Turns an offset in the file into the address by which the file's tables know it. */
struct code_segment {
  uint64_t offset, size, address;
};

/* The addresses of _text, _stext and _etext. */
struct kernel_text {
  uint64_t start, code_start, end;
};

/* The address is 0 for one that the file does not define. */
struct looked_up_symbol {
  uint64_t address, size;
};

struct file_description {
  struct file_identity identity; /* its build-id alone */
  uint64_t base_address;         /* of its first byte */
  struct code_segment segments[CODE_SEGMENTS_MAX];
  struct kernel_text kernel_text;
  struct looked_up_symbol symbols[LOOKED_UP_SYMBOLS_MAX];
  uint32_t has_symbol_table; /* so a separate debug file would add no name */
  uint32_t debug_link_checksum;
  char debug_link[256];
};

enum source_state {
  SOURCE_NONE,
  SOURCE_PRESENT,
  SOURCE_DAMAGED,
  SOURCE_ZSTD, /* compressed in a way that our libelf cannot read */
};

struct source_description {
  uint32_t state; /* enum source_state, of its DWARF */
  uint32_t is_go; /* so it has lines without that */
  /* The file to which dwz moved what several debug files share; no build-id if there is none. */
  struct file_identity supplement;
  char supplement_path[1024];
};

struct bolt_description {
  uint32_t has_code;        /* which a separate debug file has not */
  uint32_t has_relocations; /* it was linked with --emit-relocs */
  uint32_t is_rewritten;    /* by BOLT */
};

/* BOLT would not know a name that was cut, so a longer one is none. So many of them fit a reply. */
#define BOLT_NAME_MAX 65000
#define BOLT_NAMES_PER_REQUEST_MAX 128

/* Rows are compiled for so many bytes of code at a time. */
#define ROWS_PAGE_BYTES 65536
#define ROWS_PAGE_RULES_MAX 4096

/* The rules follow, then the rows. The first row's offset is 0, and each lasts until the next. */
struct rows_header {
  uint32_t rule_count, row_count;
};

struct row {
  uint16_t offset, rule;
};

#define NO_FUNCTION_START UINT64_MAX
#define FRAMES_PER_ADDRESS_MAX 32
/* In answer to REQUEST_SOURCE, the outermost function of code that no symbol covers. */
#define NO_SYMBOL "?"

/* Each frame follows, innermost first: a 32-bit line, then the function and the source file with
 * their NULs. Line 0 and an empty file are unknown. */
struct address_name {
  uint64_t function_start; /* for an address with no frames, if an unwind table knows it */
  uint32_t frame_count;
  uint16_t may_change; /* other code may come to lie at this address */
  uint16_t is_go;      /* so REQUEST_NAMES gives its inlined calls too */
};
