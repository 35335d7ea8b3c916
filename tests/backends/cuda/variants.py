"""The programs that the backend can compile. Those made for a size come at their largest."""

from flatrank import MLP
from flatrank._backends.cuda import losses, table, totals
from flatrank._backends.cuda.fusion import choose_fusion
from flatrank._backends.cuda.launch import Program
from flatrank._backends.operands import ACTIVATIONS

SHARED_BYTES = 227 * 1024  # an H100's, which admits the most networks
EVERY_ACTIVATION = ACTIVATIONS[1:]
HIDDEN = [5] * len(EVERY_ACTIVATION)
NETWORKS = {
    "1-10-1 tanh": ([1, 10, 1], "tanh"),
    "1-7-13-7-1 elu": ([1, 7, 13, 7, 1], "elu"),
    "1-32-32-1 tanh": ([1, 32, 32, 1], "tanh"),
    "2-32-32-32-2 tanh": ([2, 32, 32, 32, 2], "tanh"),
    "8-64-64-64-1 relu": ([8, 64, 64, 64, 1], "relu"),
    "20-64-64-1 tanh": ([20, 64, 64, 1], "tanh"),
    "narrow, every activation": ([1] * (len(EVERY_ACTIVATION) + 2), EVERY_ACTIVATION),
    "broad, every activation": ([3, *HIDDEN, 3], EVERY_ACTIVATION),
}
FUSED_IN_FLOAT64 = ("1-10-1 tanh", "1-7-13-7-1 elu", "narrow, every activation")


def fusion_of(widths, activation, dtype):
    return choose_fusion(MLP(widths, activation, dtype=dtype)._architecture, True, SHARED_BYTES)


def widest_networks(dtype):
    """For each kernel and shape of tile, the last network of a growing family that it takes."""
    found = {}
    for size in range(1, 200):
        for widths, activation in (([1, size, 1], "softplus"), ([12, size, size, 3], "tanh")):
            if fusion := fusion_of(widths, activation, dtype):
                macros = dict(fusion.program.macros)
                kind = (macros.get("STRIPS"), macros.get("TEAM"))
                found[kind] = (f"{widths} {activation}", fusion)
    return dict(found.values())


def programs():
    found = {"pooled": losses.POOLED}
    for itemsize, dtype in ((4, "float32"), (8, "float64")):
        names = FUSED_IN_FLOAT64 if itemsize == 8 else NETWORKS
        fusions = {name: fusion_of(*NETWORKS[name], dtype) for name in names}
        own = {name: f.program for name, f in (fusions | widest_networks(dtype)).items()}
        for widths, activation in (([1, 32, 32, 1], "tanh"), ([1, *HIDDEN, 3], EVERY_ACTIVATION)):
            net = MLP(widths, activation, dtype=dtype)._architecture
            own[f"table of {widths}"] = table.program_for(net)
        own["totals"] = totals.PROGRAMS[itemsize]
        own["layers"] = Program(("activations", "network_layers"), dtype)
        own |= {
            name: Program((name,), dtype)
            for name in ("noise", "energy_score", "moments", "parameters", "qrnn")
        }
        for draws in (losses.REGISTER_DRAWS[itemsize], losses.REGISTER_DRAWS[itemsize] + 1):
            own[f"{draws} draws"] = losses._comparisons(itemsize, draws)
        found |= {f"{name} {dtype}": program for name, program in own.items()}
    return found
