# Makes collectd-cpustall(5) from docs/configuration.md, so that the options are described once.
# It knows only the Markdown that the page uses: headings, paragraphs, examples, one-line bullets,
# and tables of keys.

function inline(text,    out, font, at) {
  gsub(/\\/, "\\\\e", text)
  while (match(text, /\]\([^)]*\)/)) {
    out = substr(text, RSTART + 2, RLENGTH - 3)
    sub(/#.*/, "", out)
    at = substr(text, RSTART + RLENGTH)
    text = substr(text, 1, RSTART - 1)
    sub(/\[[^[]*$/, "", text)
    text = text "\\fI" out "\\fR" at
  }
  out = ""
  while ((at = index(text, "`"))) {
    font = font == "B" ? "R" : "B"
    out = out substr(text, 1, at - 1) "\\f" font
    text = substr(text, at + 1)
  }
  out = out text
  gsub(/-/, "\\-", out)
  return "\\&" out
}

function end_example() {
  if (in_example)
    print ".fi\n.RE"
  in_example = 0
}

NR == 1 {
  print ".TH COLLECTD-CPUSTALL 5 \"\" \"cpustall " version "\" \"File Formats\""
  print ".nh\n.ad l"
  print ".SH NAME\ncollectd-cpustall \\- CPU stalls, latency and call stacks as collectd values"
  print ".SH DESCRIPTION"
  next
}
/^$/ { end_example(); new_paragraph = 1; next }
/^## / { print ".SH " toupper(substr($0, 4)); next }
/^\| Key |^\|---/ { next }
/^\| / {
  split(substr($0, 3, length($0) - 4), cell, / \| /)
  print ".TP\n" inline(cell[1]) "\n" inline(cell[4])
  print ".br\nTakes: " inline(cell[2]) ".\nDefault: " inline(cell[3]) "."
  next
}
/^- / { print ".IP \\(bu 2\n" inline(substr($0, 3)); next }
new_paragraph { print ".PP"; new_paragraph = 0 }
/^    / && !in_example { print ".RS 4\n.nf"; in_example = 1 }
{ print inline(in_example ? substr($0, 5) : $0) }
END {
  end_example()
  print ".SH SEE ALSO\n.BR cpustall (1),\n.BR collectd.conf (5)"
  print ".PP\nThe \\fI.md\\fR pages are in the \\fIdocs\\fR folder that comes with cpustall."
}
