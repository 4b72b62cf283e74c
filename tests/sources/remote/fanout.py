"""A launcher for several tasks on this machine, with the bad habits of real ones: fanout.py HABIT TASKS COMMAND..."""

import os
import random
import subprocess
import sys
import threading
import time

habit, count, *command = sys.argv[1:]
# As pssh does, it starts nothing until its input has ended.
everything = sys.stdin.buffer.read() if habit == "hoarding" else None
tasks = [
    subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=dict(os.environ, SLURMD_NODENAME=f"node{rank}")
    )
    for rank in range(int(count))
]
together = threading.Barrier(len(tasks))


def feed():
    for chunk in [everything] if everything else iter(lambda: os.read(0, 4096), b""):
        for task in tasks:
            if task.poll() is None:
                task.stdin.write(chunk)
                task.stdin.flush()
    for task in tasks:
        task.stdin.close()


def forward(rank, task):
    chance, met = random.Random(rank), False
    for line in task.stdout:
        if habit == "garbling" and len(line) > 380 and not met:  # all send their results at the same moment
            met = together.wait(60) is not None
        while line:
            size = len(line) if habit == "hoarding" else chance.randrange(20, 200)
            piece, line = line[:size], line[size:]
            os.write(1, b"[1,%d]<stdout>:%s\n" % (rank, piece.rstrip()) if habit == "labelling" else piece)
            time.sleep(0.001)


threading.Thread(target=feed, daemon=True).start()
threads = [threading.Thread(target=forward, args=numbered_task) for numbered_task in enumerate(tasks)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
os._exit(0)
