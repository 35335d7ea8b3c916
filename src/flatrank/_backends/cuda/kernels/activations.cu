// Activations and their slopes. NaN stays NaN.

// The order of flatrank._backends.operands.ACTIVATIONS
enum { IDENTITY, TANH, RELU, LEAKY_RELU, ELU, SIGMOID, SOFTPLUS, SILU };

// The float32 forms switch to a Taylor series near 0, where the subtraction would cancel.
DEVICE double hyperbolic_tangent(double x) { return tanh(x); }
DEVICE float hyperbolic_tangent(float x) {
    float square = x * x, series = x * ((square * (2.0f / 15) - 1.0f / 3) * square + 1);
    float ratio = fmaf(-2, reciprocal(exponential(x, 2) + 1), 1);
    return square < 0.0225f ? series : ratio;
}

// x above 0, and exp(x) - 1 below
DEVICE double elu(double x) { return x > 0 ? x : expm1(x); }
DEVICE float elu(float x) {
    float below = fmin(x, 0.0f);
    float series = x * (((below * (1.0f / 24) + 1.0f / 6) * below + 0.5f) * below + 1);
    float difference = exponential(x) - 1;
    return x > -0.1f ? series : difference;
}

// `saved` gets what `slope` needs: the output, or for SiLU, whose output does not tell, the slope.
DEVICE real activate(int activation, real x, real& saved) {
    if (activation == SILU) {
        Odds odds = sigmoids(x);
        saved = odds.p + x * odds.p * odds.q;
        return x * odds.p;
    }
    saved = x;
    if (activation == TANH) saved = hyperbolic_tangent(x);
    if (activation == RELU) saved = x < 0 ? 0 : x;
    if (activation == LEAKY_RELU) saved = x < 0 ? x * (real)0.01 : x;
    if (activation == SIGMOID) saved = sigmoids(x).p;
    if (activation == SOFTPLUS) saved = (x < 0 ? 0 : x) + log1p(exponential(fabs(x), -1));
    if (activation == ELU) saved = elu(x);
    return saved;
}

DEVICE real times_slope(int activation, real d, real saved) {
    if (activation == TANH) return d * (1 - saved * saved);
    if (activation == RELU) return saved > 0 ? d : 0;
    if (activation == LEAKY_RELU) return saved > 0 ? d : d * (real)0.01;
    if (activation == ELU) return d * fmin(saved, (real)0) + d;
    if (activation == SIGMOID) return d * saved * (1 - saved);
    if (activation == SOFTPLUS) return -d * elu(-saved);
    if (activation == SILU) return d * saved;
    return d;
}
