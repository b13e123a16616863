"""The limit on open files. Each agent's stream is one, and containerd 2 gives a pod only 1,024."""

import resource

# A daemon's own files: its watches, patches in flight, ports and the template process.
_OWN_FILES = 100
_MOST = 2**20


def raise_limit() -> None:
    """Raise the soft limit to the hard one. Go does so for every program, but Python does not."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST if hard == resource.RLIM_INFINITY else min(hard, _MOST)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def shortage(connections: int) -> str:
    """Returns a warning if so many connections come near the limit, and otherwise no text."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY or connections + _OWN_FILES < 0.9 * limit:
        return ""
    return (
        f"the agents' connections are near the limit of {limit:,} open files, past which the "
        "master stops answering; raise the container runtime's hard limit (LimitNOFILE)"
    )
