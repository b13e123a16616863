"""Why a workload waits: which nodes suit it, which have room, and what has stranded it."""
