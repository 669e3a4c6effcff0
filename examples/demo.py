"""`make demo`: plays two stories, each on a scratch lockd and warehouse, and checks how they end."""

import sys

import incremental_demo
import killed_load_demo

if __name__ == "__main__":
    # The programs that the stories start print here too, and the lines must keep their order.
    sys.stdout.reconfigure(line_buffering=True)
    killed_load_demo.play()
    print()
    incremental_demo.play()
