"""The encrypted cache on this computer, which holds each load between the source and the destination."""
