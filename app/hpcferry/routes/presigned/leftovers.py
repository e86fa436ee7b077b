"""Stops the center's work, and removes the data of files that will not get their names."""

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard
from hpcferry.endpoints.upload import UploadRules
from hpcferry.model.files.manners import Manners
from hpcferry.routes.presigned.parts_log import PartsLog, PlannedFile
from hpcferry.routes.presigned.watch import PartsWatch
from hpcferry.routes.rounds.watch import halt_round
from hpcferry.routes.sides import Sides
from hpcferry.system.tasks import in_batches


async def halt(sides: Sides, log: PartsLog, *, log_in: bool) -> list[str]:
    files = await log.of_the_round()
    return await halt_round(sides, log, lambda folder, record: PartsWatch(folder, log, record, files), log_in=log_in)


async def discard_file(destination: Endpoint, log: PartsLog, file: PlannedFile, tag: str) -> None:
    if destination.presigning:
        await destination.presigning.upload(file.target, file.draft, UploadRules(tag, Manners()), file.token).abort()
    else:
        await discard(destination, file.draft)
    log.drop(file)


async def discard_all(destination: Endpoint, log: PartsLog, tag: str) -> None:
    await in_batches(lambda file: discard_file(destination, log, file, tag), await log.files(), 64)
    await log.clear()
