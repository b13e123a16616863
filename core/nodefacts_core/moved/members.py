"""The members of classes that earlier releases knew by other names.

They are apart from the table of moves, since every import needs these and few need that.
"""

# By present module and class: each old member, with the attribute path that it stands for.
MEMBERS: dict[str, dict[str, dict[str, str]]] = {
    "nodefacts_core.node.desired": {"Desired": {"hold": "keep", "hold_made_by": "keep_made_by"}},
    "nodefacts_core.planning.plan": {"Plan": {"settles": "is_echo_of"}},
    "nodefacts_master.master": {
        "Master": {
            "keeper": "policy_store",
            "notices": "recorder",
            "braking": "gate",
            "network": "positions",
        }
    },
    "nodefacts_master.reconcile.planner": {
        "Planner": {"keeper": "policy_store", "network": "positions"}
    },
    "nodefacts_master.reconcile.recorder": {
        "Recorder": {
            "problems": "status.problems",
            "write_errors": "status.write_errors",
            "contested": "status.contested",
            "unwritten": "status.unwritten",
            "edited": "hand_edits.note",
            "was_edited": "hand_edits.is_waiting",
        }
    },
}
