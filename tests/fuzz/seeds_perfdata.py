from harness import captures as c


def write_seeds(directory):
    clock = c.Event(fields=c.IDENTIFIER | c.IP | c.TID | c.TIME | c.CALLCHAIN | c.RAW)
    loads = c.Event("cpu_core/mem-loads,ldlat=30/P", c.CORE_PMU, 0x1cd, id=2, config1=30,
                    fields=c.IDENTIFIER | c.IP | c.TID | c.TIME | c.CPU | c.PERIOD | c.REGS_USER
                    | c.STACK_USER | c.BRANCH_STACK | c.WEIGHT_STRUCT | c.DATA_SRC)
    leader = c.Event("", c.TRACEPOINT, 7, clock.fields | c.READ | c.BRANCH_STACK, id=3,
                     read_format=c.FORMAT_GROUP | c.FORMAT_ID | c.FORMAT_TIMES,
                     branch_type=c.USER_CALL_STACK)
    records = [
        clock.mmap(0, "[kernel.kallsyms]_text", 0xffff << 48, 1 << 24, 0xffff << 48, misc=c.KERNEL),
        clock.exec(5, "server"), clock.mmap(6, "/absent/server", 0x1000, 0x1000, inode=7),
        clock.mmap(7, "[vdso]", 1 << 40, 0x2000), c.ROUND, clock.sample(9, 0x1010, 0x1200),
        clock.sample(8, 0xffff << 48, misc=c.KERNEL, raw=bytes(2100)), c.ROUND,
        loads.sample(11, 0x1020, weight=300 << 32 | 200, source=0x11a68201042),
        clock.lost(12, 3), loads.lost_samples(0, 4), c.record(66, c.words(8)) + bytes(8),
        c.record(71, c.words(8, 0, 0, 0, 0)) + bytes(8), c.record(78, c.words(2, 1) + b"renamed\0"),
        c.tracing_data({"sched": {"sched_switch": 7}}),
        leader.sample(13, 0x1010, values=[2, 9, 9, 100, 3, 50, 1], branches=[(0x1100, 0x1000)])]
    features = {c.BUILD_ID: c.build_id("/absent/server", b"\1" * 16, sized=False)
                + c.build_id("[kernel.kallsyms]", b"\2" * 20, misc=c.KERNEL),
                c.CLOCK_DATA: c.words(1, 10**18, 5)}
    bodies = [records, c.compressed(records[:11], piece=900), c.compressed(records[:6], kind=83)]
    for form in c.file_form, c.pipe_form:
        for i, body in enumerate(bodies):
            capture = form([clock, loads, leader], body, features)
            (directory / f"{form.__name__}-{i}").write_bytes(capture)
    # Its only format claims more bytes than there are, so there is no text to read.
    overlong = c.tracing_data({"sched": {"x": 7}}).replace(c.words(22), c.words(1000))
    (directory / "overlong-format").write_bytes(c.pipe_form([leader], [overlong]))
