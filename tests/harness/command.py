"""Runs the cpustall command."""
import json
import subprocess

from harness.paths import CLI


def cpustall(*arguments, status=0, machine=None, **options):
    """Requires that exit status, unless it is None. `machine` is a simulated one to run on."""
    command = [str(word) for word in [CLI, *arguments]]
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    # Where sessions are scheduled as groups, ours shares one turn among all the tests' helpers.
    result = subprocess.run(machine.command(command) if machine else command, capture_output=True,
                            timeout=120, start_new_session=True, **options)
    result.stdout = result.stdout.decode(errors="replace")
    result.stderr = result.stderr.decode(errors="replace")
    assert status in (None, result.returncode), result.stdout + result.stderr
    return result


def report_json(*arguments, **options):
    return json.loads(cpustall("report", "--format", "json", *arguments, **options).stdout)


def parse_folded(text):
    """Counts by (process, outermost, ..., leaf)."""
    lines = (line.rpartition(" ") for line in text.splitlines())
    return {tuple(stack.split(";")): int(count) for stack, _, count in lines}


def report_folded(*arguments, **options):
    return parse_folded(cpustall("report", "--format", "folded", *arguments, **options).stdout)


def share(folded, *frames):
    """The part of a folded profile whose stacks hold these frames in a row."""
    return sum(count for stack, count in folded.items()
               if any(stack[i:i + len(frames)] == frames for i in range(len(stack)))
               ) / sum(folded.values())
