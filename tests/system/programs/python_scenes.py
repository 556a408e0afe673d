"""Call stacks of a known shape. Usage: python_scenes.py [fork].

Idles in warm_up until a line arrives, and then plays each scene.
"""
import ctypes
import mmap
import os
import select
import sys
import threading
import time
import zlib

SCENE_SECONDS = 0.08


def spin(seconds=SCENE_SECONDS):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def warm_up():
    while not select.select([0], [], [], 0.05)[0]:
        spin(0.003)


class Shop:
    def __init__(self, seconds):
        self.stock(seconds)

    def stock(self, seconds):
        def count():
            spin(seconds)
        count()


def calls():
    # Often enough for the interpreter to specialise the call of the constructor.
    for _ in range(100):
        Shop(SCENE_SECONDS / 100)


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(_, __):
    spin()
    return 0


def callback():
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def packing():
    data, end = os.urandom(100_000), time.thread_time() + SCENE_SECONDS
    while time.thread_time() < end:
        zlib.compress(data)


def brief_thread():
    spin(SCENE_SECONDS / 20)


def threads():
    for _ in range(20):
        thread = threading.Thread(target=brief_thread)
        thread.start()
        thread.join()


def produce():
    yield spin()


def relay():
    yield from produce()


def generators():
    list(relay())


def after_a():
    spin(0.002)


def after_b():
    spin(0.002)


def reuse():
    """Functions of two names, which follow each other at one address."""
    def template(after):
        after()

    code, addresses = template.__code__, []
    for letter in "ab" * 30:
        template.__code__ = code.replace(co_qualname=f"made_{letter}")
        addresses.append(id(template.__code__))
        template(after_a if letter == "a" else after_b)
        template.__code__ = code
    assert set(addresses[::2]) & set(addresses[1::2]), "no address was reused"


def recurse(depth):
    return recurse(depth - 1) if depth else spin()


def shallow():
    recurse(100)


def deep():
    recurse(400)


def through_c(depth):
    return list(map(through_c, [depth - 1])) if depth else spin()


def beyond_the_copy():
    through_c(70)


def größe_λ():
    spin()


def absent_page():
    """A function whose name lies in a page that is not mapped in, as after swapping."""
    name = "paged" + "_out".lower()
    size = sys.getsizeof(name)
    page = mmap.mmap(-1, mmap.PAGESIZE)
    page[:size] = ctypes.string_at(id(name), size)
    page[:4] = (1 << 28).to_bytes(4, sys.byteorder)  # Its count of references.
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))

    def function():
        page.madvise(mmap.MADV_DONTNEED)
        spin(0.001)
    function.__code__ = function.__code__.replace(
        co_qualname=ctypes.cast(address, ctypes.py_object).value)
    KEPT.append(function)
    for _ in range(80):
        function()


def rest():
    time.sleep(600)


KEPT = []
SCENES = [calls, callback, packing, threads, generators, reuse, shallow, deep, beyond_the_copy,
          größe_λ, absent_page]


def main():
    if sys.argv[1:] and os.fork():
        os.wait()
    warm_up()
    for scene in SCENES:
        scene()
    print("done", flush=True)
    rest()


main()
