#!/usr/bin/python3
"""A small service for the tutorial. Release 1 is healthy, and each later one has a fault."""
import argparse
import contextlib
import random
import statistics
import threading
import time

REQUESTS_PER_SECOND = 160
COUPONS = {f"SAVE{number}": number % 30 for number in range(40_000)}
HISTORY_BYTES = 400_000_009
orders_lock = threading.Lock()


def render_page(total: int) -> str:
    page = ""
    for row in range(2000):
        page = f"<li>{row}: {total}</li>"
    return page


def find_coupon(code: str) -> int:
    for candidate, percent in COUPONS.items():
        if candidate.lower() == code.lower():
            return percent
    return 0


def price_cart(code: str, release: int) -> int:
    percent = find_coupon(code) if release == 2 else COUPONS[code]
    return 100 - percent


def notify_auditor() -> None:
    time.sleep(0.015)  # Stands for a call to another server.


def record_order(release: int) -> None:
    with orders_lock:
        if release == 3:
            notify_auditor()


def recommend_items(history: bytes) -> int:
    """Reads far apart in a table that no cache holds."""
    place = random.randrange(len(history))
    for _ in range(20_000):
        place = (place * 1_103_515_245 + history[place]) % len(history)
    return place


def handle_request(release: int, history: bytes) -> None:
    total = price_cart(f"SAVE{random.randrange(len(COUPONS))}", release)
    record_order(release)
    if release == 4:
        recommend_items(history)
    render_page(total)


def wait_for_request(workers: int) -> None:
    time.sleep(random.uniform(0, 2 * workers / REQUESTS_PER_SECOND))


def serve(options: argparse.Namespace, history: bytes, latencies: list[float]) -> None:
    deadline = time.monotonic() + 60 * options.minutes
    while time.monotonic() < deadline:
        wait_for_request(options.workers)
        start = time.monotonic()
        handle_request(options.release, history)
        latencies.append(time.monotonic() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=int, choices=[1, 2, 3, 4], default=1)
    parser.add_argument("--workers", type=int, choices=range(1, 65), default=8, metavar="1..64")
    parser.add_argument("--minutes", type=float, default=3)
    options = parser.parse_args()
    history = b"\1" * HISTORY_BYTES if options.release == 4 else b""
    latencies: list[float] = []
    for _ in range(options.workers - 1):
        threading.Thread(target=serve, args=(options, history, latencies), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        serve(options, history, latencies)
    if latencies:
        print(f"release {options.release}: {len(latencies)} requests, "
              f"mean latency {1000 * statistics.mean(latencies):.1f} ms")


if __name__ == "__main__":
    main()
