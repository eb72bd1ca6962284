"""A step that takes no CPU time, so that hundreds of instances fit on any machine."""

import time


def build():
    return lambda: time.sleep(0.05)
