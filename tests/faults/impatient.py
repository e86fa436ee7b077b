"""The `hpcferry` command with shorter timeouts, so that a silent link costs a soak test only a few seconds."""

import math

from hpcferry.__main__ import main
from hpcferry.copy import one_file
from hpcferry.endpoints.sftp import compression
from hpcferry.jobs import retries
from hpcferry.routes.hop import route
from hpcferry.ssh import connection

if __name__ == "__main__":
    connection.PROBE_AFTER_SECONDS = 1
    connection.DEAD_AFTER_SECONDS = 4
    connection.DEAD_IN_LOGIN_SECONDS = 10
    retries.LONGEST_RETRY_SECONDS = 1
    route.PAUSE_SECONDS = 0.2
    # The soak's files are small and its lines are fast, so these two shortcuts would otherwise never be taken.
    compression.FASTEST_LINE.update(dict.fromkeys(compression.FASTEST_LINE, math.inf))
    one_file.WORTH_CHECKING_EARLY = 0
    main()
