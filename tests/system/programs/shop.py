"""A service. Release 2 looks for repeated orders by comparing each with every other."""
import itertools
import json
import sys
import time


def render(orders):
    return json.dumps(orders)


def count_repeats(orders):
    repeats = 0
    for order in orders:
        for other in orders:
            if order == other:
                repeats += 1
    return repeats - len(orders)


def serve(release):
    orders = list(range(600))
    for request in itertools.count():
        render(orders)
        if release == "2":
            count_repeats(orders)
        if request == 10:
            print("ready", flush=True)
        time.sleep(0.02)


serve(sys.argv[1])
