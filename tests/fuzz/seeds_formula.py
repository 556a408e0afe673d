"""Formulas and event names in every spelling."""
TEXTS = ["1000 * L2_RQSTS.MISS / instructions", "max(0, -(slots - .5e1)) / min(seconds, r19c:u)",
         "{cpu/event=0x1a0,config1=3/k} + L1-dcache-loads - page-faults", "cpu/event=60/:upp",
         "spr::TOPDOWN:BAD_SPEC_SLOTS:c=1:i:e1", "perf::cycles:period=7:precise=2",
         "OCR.DEMAND_DATA_RD.ANY_RESPONSE:config1=0x10", "UOPS_RETIRED:MS:mg=1"]


def write_seeds(directory):
    for number, text in enumerate(TEXTS):
        (directory / str(number)).write_text(text)
