"""Made-up networks."""

from tests.support.wire import instances


def hearing(*leaves):
    return instances(
        *(
            {"interface": f"eth{index}", "chassis_id": f"id-{leaf}", "system_name": leaf}
            for index, leaf in enumerate(leaves)
        )
    )


def ibnetdiscover(leaves):
    """A dump of leaves under one spine, from the descriptions of the adapters on each leaf."""
    lines, guid = [], 0xA00
    for number, (leaf, adapters) in enumerate(leaves.items(), 1):
        lines += [
            f"switchguid=0x{number:x}",
            f'Switch\t65 "S-{number:016x}"\t\t# "MF0;{leaf}:MQM9700/U1" base port 0 lid 1 lmc 0',
            f'[64]\t"S-{255:016x}"[{number}]\t\t# "MF0;spine:MQM9700/U1" lid 9 4xNDR',
        ]
        for port, adapter in enumerate(adapters, 1):
            lines.append(f'[{port}]\t"H-{guid:016x}"[1]({guid:x}) \t\t# "{adapter}" lid 7 4xNDR')
            guid += 1
    return "\n".join([*lines, ""]).encode()
