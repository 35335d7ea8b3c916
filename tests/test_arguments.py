"""Unusual arrays give the clean array's result, and bad ones an error, at every entry."""

from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

import flatrank as fr
from support import assert_same_bits

NET = fr.MLP([2, 3, 1], dtype="float32")
THETA = NET.init(0)
Y = np.array([0.0, 1, 1, 0, 1, 0, 1])
PAIRS = np.array([[0.0, 1], [1, 1], [0, 0], [1, 0], [0, 1], [1, 1], [1, 0]])
BITS = np.arange(NET.n_params) % 2.0


def objective(y=Y, **options):
    return fr.Objective(NET, y, rng=0, **options)


def resampled(**data):
    target = objective(x=Y)
    target.resample(**data)
    return target(THETA)


# id: (the argument's name, a clean value, a call that gives a tuple of results)
ENTRIES = {
    "net-theta": ("theta", BITS, lambda a: [NET(a, PAIRS)]),
    "net-inputs": ("inputs", PAIRS, lambda a: [NET(THETA, a)]),
    "vjp-theta": ("theta", BITS, lambda a: NET.vjp(a, PAIRS)[1](Y)),
    "vjp-inputs": ("inputs", PAIRS, lambda a: NET.vjp(THETA, a)[1](Y)),
    "pullback": ("d_out", Y[:, None], lambda a: NET.vjp(THETA, PAIRS)[1](a)),
    "loss-samples": ("samples", PAIRS, lambda a: fr.RankLoss().value_and_grad(a, Y, 0)),
    "loss-y": ("y", Y, lambda a: [fr.RankLoss()(PAIRS, a, 0)]),
    "histogram": ("samples", PAIRS, lambda a: [fr.BumpLoss().histogram(a, Y)]),
    "objective-y": ("y", Y, lambda a: objective(a)(THETA)),
    "objective-x": ("x", Y[:, None], lambda a: objective(x=a)(THETA)),
    "objective-noise": ("noise", PAIRS, lambda a: objective(x=Y, noise=a)(THETA)),
    "resample-y": ("y", Y, lambda a: resampled(y=a)),
    "resample-x": ("x", Y, lambda a: resampled(x=a)),
    "soft_rank-values": ("values", Y, lambda a: fr.soft_rank.vjp(a, Y, 1)[1](Y)),
    "soft_rank-reference": ("reference", Y, lambda a: [fr.soft_rank(Y, a, 1)]),
    "pooled-samples": ("samples", Y, lambda a: fr.PooledRankLoss().value_and_grad(a, Y, 0)),
    "sliced-y": ("y", PAIRS, lambda a: [fr.Sliced(fr.PooledRankLoss())(PAIRS, a, 0)]),
    "fit": ("y", PAIRS, lambda a: [fr.fit(a, rng=0, steps=1).sample(5, rng=0)]),
    "check": ("y", Y, lambda a: [fr.fit(Y, rng=0, steps=1).check(a, rng=0).counts]),
    "hessp": ("p", BITS, lambda a: [objective().hessp(THETA, a)]),
    "minimize": ("theta", BITS, lambda a: [fr.minimize(objective(), a, steps=2).x]),
}


def as_pandas(array, dtype):
    pd = pytest.importorskip("pandas")
    return (pd.Series if array.ndim == 1 else pd.DataFrame)(array).astype(dtype)


def read_only(array, _):
    array.flags.writeable = False
    return array


def mapped(array, folder):
    np.save(folder / "array.npy", array)
    return np.load(folder / "array.npy", mmap_mode="r")


def unaligned(array, _):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


FORMS = {
    "list": lambda a, _: a.tolist(),
    "int8": lambda a, _: a.astype("int8"),
    "bool": lambda a, _: a.astype(bool),
    "float16": lambda a, _: a.astype("float16"),
    "longdouble": lambda a, _: a.astype(np.longdouble),
    "decimal": lambda a, _: np.vectorize(Decimal)(a),
    "big-endian": lambda a, _: a.astype(">f8"),
    "fortran": lambda a, _: np.asfortranarray(a),
    "reversed": lambda a, _: a[::-1].copy()[::-1],
    "strided": lambda a, _: np.repeat(a, 2, axis=-1)[..., ::2],
    "unmasked": lambda a, _: np.ma.masked_array(a),
    "pandas": lambda a, _: as_pandas(a, float),
    "nullable": lambda a, _: as_pandas(a, "Int64"),
    "nullable bool": lambda a, _: as_pandas(a, "boolean"),
    "read-only": read_only,
    "memory-mapped": mapped,
    "unaligned": unaligned,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("entry", ENTRIES)
def test_any_form_of_an_array_gives_the_same_result(entry, form, tmp_path):
    _, clean, call = ENTRIES[entry]
    given = FORMS[form](clean.copy(), tmp_path)
    assert_same_bits(call(given), call(clean.copy()))
    assert np.array_equal(np.asarray(given, float), clean)


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_broadcast_array_gives_the_same_result(entry):
    _, clean, call = ENTRIES[entry]
    assert_same_bits(call(np.broadcast_to(0.5, clean.shape)), call(np.full(clean.shape, 0.5)))


def spoiled(array, value, dtype=float):
    array = array.astype(dtype)
    array.reshape(len(array), -1)[[2, 4], 0] = value
    return array


FAULTS = {
    "nan": (lambda a: spoiled(a, np.nan), r"2 NaN values \(first at row 2\)"),
    "inf": (lambda a: spoiled(a, -np.inf), r"2 infinite values \(first at row 2\)"),
    "masked": (lambda a: np.ma.masked_equal(spoiled(a, 9), 9), r"2 masked values \(first at row 2"),
    "none": (lambda a: spoiled(a, None, object), r"2 missing values \(first at row 2\)"),
    "pd.NA": (lambda a: as_pandas(spoiled(a, np.nan), "Float64"), r"2 (missing|NaN) values"),
    "complex": (lambda a: a + 0j, "complex"),
    "text": (lambda a: a.astype(str), "text"),
    "text among numbers": (lambda a: spoiled(a, "1.5", object), "text"),
    "dates": (lambda a: a.astype(int).astype("datetime64[D]"), "datetime"),
    "empty": (lambda a: a[:0], "empty"),
    "ragged": (lambda a: [[1], [1, 2]], "rectangular"),
    "scalar": (lambda a: 1.0, "shape"),
    "too many axes": (lambda a: a[..., None, None, None], "shape"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("entry", ENTRIES)
def test_a_bad_array_is_named_with_its_fault(entry, fault):
    (name, clean, call), (spoil, cause) = ENTRIES[entry], FAULTS[fault]
    if entry == "soft_rank-values" and fault in ("scalar", "too many axes"):
        name = "d_ranks"  # values may have any shape, which d_ranks must then have
    if entry == "soft_rank-reference" and fault == "too many axes":
        spoil = lambda a: np.outer(a, a)  # noqa: E731
    bad = spoil(clean)
    with pytest.raises((ValueError, TypeError), match=rf"^{name} .*{cause}"):
        call(bad)


ERRORS = [
    (lambda: fr.MLP([3]), "widths must have from 2"),
    (lambda: fr.MLP(3), "widths must be a sequence"),
    (lambda: fr.MLP([1, 0, 1]), "widths must be a whole number from 1"),
    (lambda: fr.MLP([1, 2.5, 1]), "widths must be a whole number"),
    (lambda: fr.MLP([1, 10**9, 1]), "widths must be a whole number from 1 to 65536"),
    (lambda: fr.MLP([60_000, 60_000]), "the limit is"),
    (lambda: fr.MLP([1, 2, 1], "gelu"), "activation must be one of identity, tanh"),
    (lambda: fr.MLP([1, 2, 1], np.tanh), "activation must be one of"),
    (lambda: fr.MLP([1, 2, 1], ["tanh"] * 2), "2 names for 1 hidden"),
    (lambda: fr.MLP([1, 1], output_activation=None), "output_activation must be one of"),
    (lambda: fr.MLP([1, 1], dtype="float16"), "dtype must be one of float32, float64"),
    (lambda: fr.MLP([1, 1], dtype="single precision"), "dtype must be one of"),
    (lambda: NET.init(rng="seed"), "rng must be"),
    (lambda: NET(THETA[1:], PAIRS), r"theta must have shape \(13,\)"),
    (lambda: NET(THETA, Y), r"inputs must have shape \(rows, 2\)"),
    (lambda: NET(THETA, PAIRS * 1e300), "inputs has values too large for float32"),
    (lambda: NET(THETA, PAIRS, backend="tpu"), "backend must be one of cpu, cuda"),
    (lambda: NET(THETA, PAIRS, threads=0), "threads must be a whole number"),
    (lambda: NET.vjp(THETA, PAIRS)[1](Y[1:]), r"d_out must have shape \(7, 1\)"),
    *[(lambda t=t: fr.RankLoss(t), "temperature must be .* above 0") for t in (0, -1, np.nan, "1")],
    (lambda: fr.RankLoss(jitter="no"), "jitter must be True or False"),
    (lambda: fr.BumpLoss(sharpness=np.inf), "sharpness must be"),
    (lambda: fr.BumpLoss(width=0), "width must be"),
    (lambda: -1 * fr.BumpLoss(), "weight must be 0 or more"),
    (lambda: fr.RankLoss()(PAIRS, Y[1:]), r"samples must have shape \(6, K\)"),
    (lambda: fr.RankLoss()(np.ones((7, 3, 2)), PAIRS), "y has 2 columns"),
    (lambda: fr.PooledRankLoss(0), "k must be a whole number from 1 to 1024"),
    (lambda: fr.PooledRankLoss(temperature=0), "temperature must be a finite number"),
    (lambda: fr.PooledRankLoss()(PAIRS, Y), r"samples must have shape \(m,\)"),
    (lambda: fr.PooledRankLoss() + fr.EnergyScore(), "cannot be added"),
    (lambda: fr.EnergyScore()(Y[:, None], Y), "from 2 to 4096 draws"),
    (lambda: fr.Sliced(fr.RankLoss(), 0), "slices must be"),
    (lambda: fr.Sliced(fr.Sliced(fr.RankLoss())), "sliced already"),
    (lambda: fr.soft_rank(Y, Y, None), "temperature must be a finite"),
    (lambda: objective(loss=fr.PooledRankLoss(), draws=63), "at least k = 64"),
    (lambda: objective(loss=fr.PooledRankLoss(), x=Y), "cannot go with a pooled loss"),
    (lambda: fr.Objective([1, 2, 1], Y), "net must be"),
    (lambda: objective(loss=fr.RankLoss), "loss must be a flatrank loss"),
    *[(lambda k=k: objective(draws=k), "draws must be a whole number") for k in (0, 2.5, True)],
    (lambda: objective(draws=10**6), "at most 4096 draws"),
    (lambda: objective(PAIRS), "y has 2 columns, but net has 1 outputs"),
    (lambda: objective(x=Y[1:]), "x has 6 rows, but y has 7"),
    (lambda: objective(x=PAIRS), "at least 3 inputs"),
    (lambda: objective(noise=np.ones((7, 3, 2)), draws=4), r"\(7, 4, 2\), not \(7, 3, 2\)"),
    (lambda: objective(noise=stats.t), "noise must be a distribution .* parameters set"),
    (lambda: objective(noise=stats.norm(0, -1)), "noise must be .* finite"),
    (lambda: objective()(THETA[1:]), r"theta must have shape \(13,\)"),
    (lambda: objective().value(THETA + 0j), "theta must hold real numbers"),
    (lambda: objective().resample(x=Y), "made without x"),
    (lambda: objective(noise=np.ones((7, 3, 2))).resample(Y[1:]), "the noise array has 7"),
    (lambda: setattr(objective(), "scale", 0), "scale must be"),
    (lambda: fr.minimize(len, THETA), "objective must be"),
    (lambda: fr.minimize(objective(), THETA, "sgd"), "method must be one of adam, L-BFGS-B"),
    (lambda: fr.minimize(objective(), THETA, steps=2.5), "steps must be"),
    (lambda: fr.minimize(objective(), THETA, learning_rate=0), "learning_rate must be"),
    (lambda: fr.minimize(objective(), THETA, batch_size=0), "batch_size must be"),
    (lambda: fr.minimize(objective(), THETA, "BFGS", batch_size=2), "needs method='adam'"),
    (lambda: fr.minimize(objective(), THETA, options={"gtol": 1}), "options are for SciPy"),
    (lambda: fr.minimize(objective(), THETA, callback=3), "callback must be callable"),
]


@pytest.mark.parametrize(("call", "message"), ERRORS, ids=[message for _, message in ERRORS])
def test_a_bad_argument_is_named_with_what_is_allowed(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_y_may_be_a_column():
    assert_same_bits(objective(Y[:, None])(THETA), objective(Y)(THETA))
    assert fr.RankLoss()(PAIRS, Y[:, None], 0) == fr.RankLoss()(PAIRS, Y, 0)
    assert fr.RankLoss().value_and_grad(PAIRS[..., None], Y[:, None], 0)[1].shape == (7, 2, 1)
