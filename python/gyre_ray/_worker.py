"""The program of each worker and trial."""

import atexit
import gc
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress

from . import _payload
from ._link import Failure, FinalError, link
from ._session import Terminated

_PACKAGE = os.path.dirname(__file__) + os.sep


def main() -> None:
    run = None
    try:
        gc.disable()  # importing a framework makes little garbage, and a fifth of its time would go to looking for it
        run = _payload.load(os.environ["GYRE_PAYLOAD"])
        gc.freeze()
        gc.enable()
        run()
    except Terminated:
        signal.raise_signal(signal.SIGTERM)
    except BaseException as error:
        while (own := error.__traceback__) and own.tb_next and own.tb_frame.f_code.co_filename.startswith(_PACKAGE):
            error.__traceback__ = own.tb_next
        traceback.print_exception(error)
        with suppress(RuntimeError):  # the job has gone on to its next attempt
            link().ask(Failure.of(error, final=run is None or isinstance(error, FinalError)))
        sys.stdout.flush()
        os._exit(1)  # a framework's threads may be waiting for the other ranks
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:  # as on Ray, they end with the function
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(0)


if __name__ == "__main__":
    main()
