"""A private, real collectd with the plugin under test, and the values that it dispatches."""
import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from harness.paths import PLUGIN_DIR, sanitizer_runtime
from harness.processes import wait_for

COLLECTD = "/usr/sbin/collectd"
STOCK_PLUGIN_DIR = "/usr/lib/collectd"
TYPES_DB = "/usr/share/collectd/types.db"
VALUE_PREFIX = "write_log values:"
FAVOURED_NICE = "-15"


class Round(dict):
    """One interval's values, by (plugin, plugin_instance, type, type_instance)."""

    def __init__(self, when):
        super().__init__()
        self.time = when

    def family(self, plugin, instance="all", kind=None):
        """Values by type_instance; `plugin` goes without its "cpustall_"."""
        return {key[3]: value for key, value in self.items()
                if key[:2] == (f"cpustall_{plugin}", instance) and kind in (None, key[2])}

    def instances(self, plugin):
        return {key[1] for key in self if key[0] == f"cpustall_{plugin}"}


class Collectd:
    """Use it in a `with`. `plugin` is the body of our block and `extra` any further configuration.

    `wrapper` is a command prefix that ends in an exec, and `preload` a list of libraries for
    collectd alone. With `capture` off, values go only to the writers in `extra`. A `favoured`
    one gets the CPU before other tests, which could starve it until its samples give up on names.
    """

    def __init__(self, directory, plugin, *, extra="", interval=1, hostname="test", wrapper=(),
                 preload=(), env=None, daemonize=False, capture=True, plugin_dir=PLUGIN_DIR,
                 favoured=False):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.config = self.directory / "collectd.conf"
        self.log_file = self.directory / "collectd.log"
        self.pid_file = self.directory / "collectd.pid"
        self.output_file = self.directory / "output.txt"
        self.daemonize = daemonize
        self.favoured = favoured
        self.process = self.pid = None
        self._rounds, self._messages, self._others, self._offset = [], [], [], 0
        write_log = 'LoadPlugin write_log\n<Plugin write_log>\nFormat JSON\n</Plugin>'
        self.config.write_text(f"""
            Hostname "{hostname}"
            FQDNLookup false
            BaseDir "{self.directory}"
            PIDFile "{self.pid_file}"
            TypesDB "{TYPES_DB}"
            Interval {interval}
            WriteThreads 1
            PluginDir "{STOCK_PLUGIN_DIR}"
            LoadPlugin logfile
            <Plugin logfile>
              File "{self.log_file}"
              LogLevel info
              Timestamp false
              PrintSeverity true
            </Plugin>
            {write_log if capture else ""}
            PluginDir "{plugin_dir}"
            LoadPlugin cpustall
            PluginDir "{STOCK_PLUGIN_DIR}"
            <Plugin cpustall>
            {plugin}
            </Plugin>
            {extra}
        \n""", errors="surrogateescape")
        # collectd itself never frees much of what it allocates, and allocates in a signal handler.
        settings = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "report_signal_unsafe=0",
                    **(env or {})}
        libraries = [*sanitizer_runtime(), *map(str, preload)]
        if libraries:
            settings["LD_PRELOAD"] = ":".join(libraries)
        if favoured:
            wrapper = ["nice", "-n", FAVOURED_NICE, *wrapper]
        self.command = [*map(str, wrapper), "env", *(f"{k}={v}" for k, v in settings.items()),
                        COLLECTD, "-C", str(self.config), *([] if daemonize else ["-f"])]

    def start(self):
        with open(self.output_file, "ab") as output:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=output,
                                            stderr=output, start_new_session=True)
        self.pid = self.process.pid
        if self.favoured:  # Where sessions are scheduled as groups, nice is not enough.
            with contextlib.suppress(OSError):
                Path(f"/proc/{self.pid}/autogroup").write_text(FAVOURED_NICE)
        if self.daemonize:
            assert self.process.wait(30) == 0, self.report()
            self.pid = int(wait_for(lambda: self.pid_file.exists() and self.pid_file.read_text(),
                                    "the pid file"))
        return self

    def alive(self):
        if not self.daemonize:
            return self.process.poll() is None
        try:
            return Path(f"/proc/{self.pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False

    def stop(self):
        """Ends it as systemd would, requires a clean exit, and returns the seconds that took."""
        assert self.alive(), f"collectd died:\n{self.report()}"
        started = time.monotonic()
        os.kill(self.pid, signal.SIGTERM)
        wait_for(lambda: not self.alive(), lambda: f"collectd to stop:\n{self.report()}", 20)
        self.pid = None
        assert self.process.returncode == 0, self.report()
        return time.monotonic() - started

    def kill(self):
        if self.pid and self.alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self.process.wait()
        self.pid = None

    def __enter__(self):
        return self.start()

    def __exit__(self, failure, *_):
        try:
            if self.pid and not failure:
                self.stop()
        finally:
            self.kill()

    def _read_log(self):
        if not self.log_file.exists():
            return
        with open(self.log_file, "rb") as log:
            log.seek(self._offset)
            fresh = log.read()
        for line in fresh[:fresh.rfind(b"\n") + 1].splitlines(keepends=True):
            self._offset += len(line)
            text = line.decode(errors="replace").rstrip()
            if text.startswith("[{"):
                self._add_value(json.loads(text)[0])
            elif VALUE_PREFIX not in text:
                self._messages.append(text)

    def _add_value(self, value):
        if "values" not in value:
            return
        if not value["plugin"].startswith("cpustall"):
            self._others.append(value)
            return
        if not self._rounds or self._rounds[-1].time != value["time"]:
            self._rounds.append(Round(value["time"]))
        key = tuple(value[part] for part in ("plugin", "plugin_instance", "type", "type_instance"))
        assert key not in self._rounds[-1], f"{key} was sent twice in one interval"
        assert value["values"][0] is not None, f"{key} was sent without a finite value"
        self._rounds[-1][key] = value["values"][0]

    def rounds(self):
        """The intervals that are known to be complete: all but the newest."""
        self._read_log()
        return self._rounds[:-1]

    def other_values(self):
        """What other plugins dispatched."""
        self._read_log()
        return self._others

    def messages(self, containing=""):
        self._read_log()
        return [message for message in self._messages if containing in message]

    def report(self):
        return "\n".join(self.messages()[-40:]) + self.output_file.read_text(errors="replace")

    def wait_until(self, condition, what, timeout=60):
        """As wait_for, but fails at once, with the log, if collectd dies."""
        def check():
            assert self.alive(), f"collectd died:\n{self.report()}"
            return condition()
        return wait_for(check, lambda: f"{what}; the log:\n{self.report()}", timeout)

    def wait_round(self, condition=bool, what="an interval", timeout=60):
        """The first interval that was not complete before this call and satisfies `condition`."""
        seen = len(self.rounds())
        return self.wait_until(lambda: next(filter(condition, self.rounds()[seen:]), None),
                               what, timeout)

    def wait_named(self):
        """An interval by which every sample from before this call has been sent. One that waits for
        a file, such as the kernel's symbols at the start, goes out with a later interval."""
        first = len(self.rounds()) + 2

        def reads_no_file(values):
            return values.family("health").get("file_wait_seconds") == 0

        def after_two_calm():  # What is read as one interval ends is counted in the next.
            rounds = self.rounds()[first - 1:]
            return next((now for before, now in zip(rounds, rounds[1:])
                         if reads_no_file(before) and reads_no_file(now)), None)
        return self.wait_until(after_two_calm, "the samples that wait for files")
