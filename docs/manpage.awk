# Makes a man page of a page of this manual, so that the text is kept once:
#   awk -v name=cpustall -v section=1 -v summary=TEXT -v version=V -v see='perf(1)' -f manpage.awk
# It knows headings, paragraphs, lists, code, links and tables; a table's rows become entries.

function literal(text,    pieces, count, i) {
    count = split(text, pieces, "\\")
    text = pieces[1]
    for (i = 2; i <= count; i++)
        text = text "\\e" pieces[i]
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return text ~ /^\./ ? "\\&" text : text
}

function prose(text,    link) {
    while (match(text, /\[[^]]*\]\([^)]*\)/)) {
        link = substr(text, RSTART + 1, RLENGTH - 1)
        sub(/\]\(/, " (", link)
        text = substr(text, 1, RSTART - 1) link substr(text, RSTART + RLENGTH)
    }
    text = literal(text)
    while (match(text, /`|\*\*/)) {
        bold = !bold
        text = substr(text, 1, RSTART - 1) (bold ? "\\fB" : "\\fR") substr(text, RSTART + RLENGTH)
    }
    return text
}

function begin(macro) {
    if (block == "code")
        print ".EE\n.RE"
    if (macro != "")
        print macro
    block = ""
}

function table_row(    cells, count, i) {
    gsub(/\\\|/, "\001")
    count = split($0, cells, / *\| */) - 1
    for (i = 2; i <= count; i++)
        gsub("\001", "|", cells[i])
    if (block != "table") {
        begin("")
        block = "table"
        for (i = 2; i <= count; i++)
            heads[i] = cells[i]
        return
    }
    print ".TP\n" prose(cells[2])
    for (i = 3; i <= count; i++)
        if (cells[i] != "")
            print prose(i < count ? heads[i] ": " cells[i] "." : cells[i])
}

BEGIN {
    print ".TH " toupper(name) " " section " \"\" \"cpustall " version "\"\n.nh\n.ad l"
    print ".SH NAME\n" name " \\- " summary
}

/^```/ { fenced = !fenced; next }
fenced || (/^    / && block != "item") {
    if (block != "code")
        begin(".PP\n.RS 4\n.EX")
    block = "code"
    print literal(fenced ? $0 : substr($0, 5))
    next
}
/^$/ { begin(""); next }
/^# / { begin(".SH DESCRIPTION"); next }
/^## / { begin(".SH " toupper(literal(substr($0, 4)))); next }
/^### / { begin(".SS " prose(substr($0, 5))); next }
/^\|[-:| ]*$/ { next }
/^\|/ { table_row(); next }
/^- / { begin(".IP \\(bu 2"); block = "item"; $0 = substr($0, 3) }
{
    if (block != "item" && block != "paragraph") {
        begin(".PP")
        block = "paragraph"
    }
    sub(/^ +/, "")
    print prose($0)
}

END { begin(".SH SEE ALSO\n" see) }
