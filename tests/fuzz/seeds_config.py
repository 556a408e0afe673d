"""Small configurations that together use every key and every kind of token."""
BLOCKS = {
    "targets": 'Target "host"\nTarget pid 0x12\nTarget "cgroup" "/sys/fs/cgroup/a//b"\n',
    "scopes": 'Cpus "0-3, 8"\nReportBySocket off\nReportByCpu "Yes"\nCgroup "a/*.service" b\n',
    "caps": "MaxCgroups 1\nMaxSeries 1.0e+3\nMaxCpuPercent .5\nMaxMemoryMiB +64 # comment\n",
    "profiles": 'ProfileDir "a\\"b\\\n   c"\r\nProfileMaxMiB \\\n 10\r\n',
    "counters": '<Counters>\nEnable true\nReportFrontendCauses no\nEventList "e.json"\nModel "m"\n'
                'Event "L2_RQSTS.MISS:u" "cpu/event=0x9c,umask=1/"\n'
                'Metric "m" "1000 * max(a, {page-faults}) / b"\n</Counters>\n',
    "loads": "<MemLoads>\nThreshold 30\nPeriod 7\nSlowCycles 9\n</MemLoads>\n<Probe>\n</Probe>\n",
    "stacks": '<Stacks>\nEvent "cpu" "page-faults"\nFrequency 49\nStackSize 4096\nTop 2\n'
              "MaxNewNamesPerDay 5\n</Stacks>\n",
    "tasks": '<Tasks>\nEnable on\nSocket "/run/s"\nSlowMs 1.5\n</Tasks>\n',
    "foreign": 'HardwareEvents "a,b" ::1 10.0.0.1\n',
}
# Each goes ahead of the other three files that fuzz_config.c names.
INCLUDES = {
    "file": 'LoadPlugin cpustall\nInclude "other"\n',
    "folder": 'AutoLoadPlugin true\n<Include "conf.d">\nFilter "*.conf"\n</Include>\n',
    "globs": 'Include "conf.d/*.[c]on? none* missing fifo"\nInclude 1\nInclude "a|b"\n',
    "filtered": '<Include "conf.d/*">\nFilter "*.conf"\n</Include>\n',
    "loop": 'Include "main"\n',
}
INCLUDED = ['Include "conf.d"\n', "<Plugin cpustall>\n<Tasks>\n</Tasks>\nCgroup a.b\n</Plugin>\n",
            "<Plugin cpustall>\nTop 1\n</Plugin>\n"]


def write_seeds(directory):
    for name, block in BLOCKS.items():
        (directory / name).write_text(f"<Plugin cpustall>\n{block}</Plugin>\n")
    for name, text in INCLUDES.items():
        (directory / f"include-{name}").write_text("\f".join([text, *INCLUDED]))
