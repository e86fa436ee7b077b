"""What can limit the speed of a job."""

import enum


class Cause(enum.Enum):
    SOURCE = "source"
    LINE = "line"  # this computer's connection to the network
    NETWORK = "network"  # beyond this computer's line, or between two sites
    DESTINATION = "destination"
    CACHE = "cache"
    PROCESSOR = "processor"  # of this computer
    SPEED_LIMIT = "speed_limit"
    OTHER_JOB = "other_job"
    VERIFYING = "verifying"
    MANY_FILES = "many_files"
    LISTING = "listing"
    SLURM_QUEUE = "slurm_queue"


# The causes that the evidence cannot tell apart. It is empty if the evidence shows no cause.
Bottleneck = tuple[Cause, ...]
