#!/bin/sh
# embed.sh page-start.inc|page-end.inc: prints page.html before or after its @data line as a
# C array, with each "@include FILE" line replaced by that file.
set -eu
cd "$(dirname "$0")"
awk -v wanted="$1" '
  BEGIN { part = "page-start.inc" }
  $0 == "@data" { part = "page-end.inc"; next }
  part != wanted { next }
  $1 == "@include" { while ((getline line < $2) > 0) print line; next }
  { print }
' page.html | od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g'
