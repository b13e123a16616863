"""Names that are computed from a GPU's numbers, the way NVIDIA's tools compute them."""

_FAMILIES = {
    1: "tesla",
    2: "fermi",
    3: "kepler",
    5: "maxwell",
    6: "pascal",
    9: "hopper",
    10: "blackwell",
    12: "blackwell",
    13: "rubin",
}
FAMILY_NAMES = (*_FAMILIES.values(), "volta", "turing", "ampere", "ada-lovelace")

# By NVML's GPU instance profile index: slices, and the suffix as it appears in labels.
GPU_INSTANCE_PROFILES = (
    *((slices, "") for slices in (1, 2, 3, 4, 7, 8, 6)),
    *((1, ".me"), (2, ".me"), (1, "")),
    *((1, ".gfx"), (2, ".gfx"), (4, ".gfx")),
    *((1, "-me"), (2, "-me"), (1, ".me.all"), (2, ".me.all"), (3, ".gfx")),
)
# Slices by NVML's compute instance profile index.
COMPUTE_INSTANCE_PROFILES = (1, 2, 3, 4, 7, 8, 6, 1, 7)


def family(major: int, minor: int) -> str:
    if major == 7:
        return "volta" if minor < 5 else "turing"
    if major == 8:
        return "ampere" if minor < 9 else "ada-lovelace"
    return _FAMILIES.get(major, "undefined")


def mig_profile(gi_index: int, ci_index: int, memory_mib: int, parent_bytes: int) -> str:
    gpu_slices, suffix = GPU_INSTANCE_PROFILES[gi_index]
    compute_slices = COMPUTE_INSTANCE_PROFILES[ci_index]
    # Both are rounded up.
    eighths = -(-8 * memory_mib * 2**20 // parent_bytes)
    parent_gib = -(-parent_bytes // 2**30)
    # Halves go up, which `round` would not do: an H200 has 3g.71gb.
    gib = (eighths * parent_gib + 4) // 8
    split = f"{compute_slices}c." if compute_slices != gpu_slices else ""
    return f"{split}{gpu_slices}g.{gib}gb{suffix}"
