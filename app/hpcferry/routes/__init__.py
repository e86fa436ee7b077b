"""The ways in which a job's bytes can travel. Each route is one file or folder, and `jobs.routing` chooses one."""
