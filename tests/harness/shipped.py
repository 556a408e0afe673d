"""The files of conf/, with only their addresses, paths and time scales changed, and the commands
of the manual."""
import re

from harness.paths import SOURCE

CONF = SOURCE / "conf"


def shipped(name: str, changes: dict[str, object] | None = None) -> str:
    """Each key of `changes` must be in the file, so that a test cannot drift away from it."""
    text = (CONF / name).read_text()
    for old in changes or {}:
        assert old in text, f"conf/{name} no longer has {old!r}"
    if not changes:
        return text
    return re.sub("|".join(map(re.escape, changes)), lambda old: str(changes[old[0]]), text)


def writer(name: str, port: int) -> str:
    """conf/collectd/NAME.conf on another port, for an Interval of 1 in place of 10."""
    text, count = re.subn(r'"(9103|8089|25826|2003)"', f'"{port}"',
                          shipped(f"collectd/{name}.conf"))
    assert count == 1
    return text.replace("FlushInterval 1", "FlushInterval 0.1")


def commands_in(page: str, heading: str | None = None) -> list[str]:
    """The commands under a heading of the manual, or before its first, without their comments."""
    text = (SOURCE / page).read_text()
    section = (text.split(f"\n## {heading}\n")[1] if heading else text).split("\n## ")[0]
    return re.findall(r"^    (\S.*?)(?: +#.*)?$", re.sub(r"\\\n +", "", section), re.M)
