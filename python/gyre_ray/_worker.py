"""The program of each worker and trial."""

import gc
import os
import sys
import traceback
from contextlib import suppress

from . import _payload
from ._link import Failure, FinalError, link


def main() -> None:
    run = None
    try:
        gc.disable()  # importing a framework makes little garbage, and a fifth of its time would go to looking for it
        run = _payload.load(os.environ["GYRE_PAYLOAD"])
        gc.freeze()
        gc.enable()
        run()
    except BaseException as error:
        traceback.print_exc()
        with suppress(RuntimeError):  # the job has gone on to its next attempt
            link().ask(Failure.of(error, final=run is None or isinstance(error, FinalError)))
        sys.stdout.flush()
        os._exit(1)  # a framework's threads may be waiting for the other ranks


if __name__ == "__main__":
    main()
