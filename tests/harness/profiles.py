"""Whole call stacks, as `cpustall report` reads them back from a collectd's snapshots."""
import subprocess
from collections import Counter

from harness.paths import CLI

CUT = "[cut]"


class Stacks(Counter):
    """Samples by (process, outermost frame, ..., leaf)."""

    def where(self, condition):
        return Stacks({stack: count for stack, count in self.items() if condition(stack)})

    def of(self, process):
        return self.where(lambda stack: stack[0] == process)

    def through(self, *frames):
        """Those that hold these frames, each calling the next."""
        return self.where(lambda stack: any(stack[at:at + len(frames)] == frames
                                            for at in range(1, len(stack))))

    def whole(self):
        return self.where(lambda stack: CUT not in stack)

    def leaves(self):
        counts = Counter()
        for stack, count in self.items():
            counts[stack[-1]] += count
        return counts

    def frames(self):
        return {frame for stack in self for frame in stack[1:]}

    def __repr__(self):
        return "\n".join(f"{';'.join(stack)} {count}" for stack, count in self.most_common(12))


def parse_folded(text):
    stacks = Stacks()
    for line in text.splitlines():
        frames, count = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";"))] += int(count)
    return stacks


def read_stacks(path, *options):
    """As they were sampled, whichever debug files this machine has."""
    return parse_folded(subprocess.check_output([CLI, "report", path, "--format", "folded",
                                                 "--no-inline", *options], text=True))


def samples_so_far(daemon, instance="cpu-all"):
    return sum(round_.family("stack", instance, "count").get("samples", 0)
               for round_ in daemon.rounds())


def stop_and_read(daemon, *options):
    """A daemon that stops waits only a moment for names, so it is given the time first."""
    daemon.wait_named()
    daemon.stop()
    return read_stacks(daemon.directory / "cpustall", *options)
