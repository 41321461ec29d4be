"""The disturbances that a policy is scored under. Each is stronger than any preset trains with."""

from wayforge.rollout.terms import Terms

_STRENGTHS = {
    "blur": ("blur of {} px", 1.5, 2.5),
    "exposure": ("exposure x {}", 0.25, 3),
    "grain": ("noise of {} levels", 15, 30),
    "mounting": ("mounting off by {} rad", 0.06, 0.12),
    "latency": ("pictures {} s late", 0.25, 0.5),
    "drift": ("odometry noise x {}", 3, 6),
}
UNDISTURBED = "undisturbed"


def stressed(terms: Terms) -> dict[str, Terms]:
    variants = {UNDISTURBED: terms}
    for kind, (name, *strengths) in _STRENGTHS.items():
        for strength in strengths:
            variants[name.format(strength)] = terms.model_copy(
                update={"odometry": terms.odometry.times(strength)}
                if kind == "drift"
                else {"disturbance": terms.disturbance.model_copy(update={kind: strength})}
            )
    return variants
