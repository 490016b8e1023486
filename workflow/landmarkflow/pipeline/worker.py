"""A worker process: reads jobs from its input, one to a line, and answers each with a line."""

import errno
import gc
import json
import os
import queue
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import Any


def serve() -> None:
    gc.set_threshold(100_000)  # by default, collecting takes a fifth of the time that importing does
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must not pass for a reply
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        os._exit(0)  # the run is over or was killed, so stop even in the middle of a job

    threading.Thread(target=listen, daemon=True).start()
    from landmarkflow.errors import UserError
    from landmarkflow.pipeline.cache import Job
    from landmarkflow.pipeline.stages import execute

    while True:
        results, fields = json.loads(requests.get())
        reply: dict[str, Any] = {}
        try:
            execute(Path(results), Job(**fields))
        except UserError as error:
            reply = {"mistakes": error.args}
        except Exception as error:
            reply = {"fault": traceback.format_exc()}
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                reply = {"mistakes": [f"Cannot write to {results}: {error.strerror}. Make room and run again."]}
        print(json.dumps(reply), file=replies, flush=True)
