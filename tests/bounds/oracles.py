"""Every closed form again, in 60-digit arithmetic, written from the statements and not from the package."""

import mpmath

mp = mpmath.mp.clone()
mp.dps = 60
ln, sqrt, exp = mp.log, mp.sqrt, mp.exp


def exact(formula, *args, **kwargs):
    def widen(value):
        if isinstance(value, list):
            return [mp.mpf(item) for item in value]
        return value if isinstance(value, str | bool) else mp.mpf(value)

    return formula(*map(widen, args), **{name: widen(value) for name, value in kwargs.items()})


def bisect(beyond, low, high):
    """Return a point just below the root, so that "never below" allows for the oracle's own error."""
    for _ in range(170):
        middle = (low + high) / 2
        low, high = (low, middle) if beyond(middle) else (middle, high)
    return low


def kl_inverse(q, c):
    def kl(p):
        return (q * ln(q / p) if q else 0) + (1 - q) * ln((1 - q) / (1 - p))

    return q if q == 1 else bisect(lambda p: p == 1 or kl(p) > c, q, mp.mpf(1))


def monte_carlo(mean, draws, delta):
    return kl_inverse(mean, ln(1 / delta) / draws)


def maurer(risk, kl, m, delta):
    return kl_inverse(risk, (kl + ln(2 * sqrt(m) / delta)) / m)


def cross_fit(risk, kls, fold_sizes, delta):
    return kl_inverse(risk, (sum(kls) + sum(ln(2 * sqrt(m) / delta) for m in fold_sizes)) / sum(fold_sizes))


def jackknife(risk, kl, m, delta, folds, leak):
    return kl_inverse(risk, (kl + leak + ln(2 * sqrt(m)) + folds * ln(1 / delta)) / m)


def gaussian_stable(risk, kl, m, delta, sensitivity, distance, sigma):
    r = sensitivity / sigma * sqrt(m) * (1 / sqrt(2) + sqrt(ln(2 / delta) / 2))
    return maurer(risk, kl + distance / sigma * r + r**2 / 2, m, delta / 2)


def gaussian_one_step(risk, kl, m, delta, sensitivity, distance, sigma, moment):
    x = ln(4 / delta)
    bernstein = sqrt(m) + sqrt(2 * x * m * kl_inverse(moment, x / m)) + x / 3
    r = sensitivity / sigma / 2 * min(bernstein, sqrt(m) * (1 + sqrt(2 * x)))
    return maurer(risk, kl + distance / sigma * r + r**2 / 2, m, delta / 4)


def gaussian_shards(risk, kl, m, delta, shards, clip, distance, sigma):
    r = clip / sigma / sqrt(shards) * (1 + sqrt(2 * ln(2 / delta)))
    return maurer(risk, kl + distance / sigma * r + r**2 / 2, m, delta / 2)


def renyi_stable(risk, kl, m, delta, epsilon):
    k = m * epsilon**2 / 8
    return maurer(risk, kl + k + 2 * sqrt(k * (kl + ln(2 * (2 * m + 1) / delta))), m, delta / 2)


def volume(m, n):
    return (1 / m + 1 / n) ** 3 * m * n


def absolute_limit(m, n, log_hypotheses):
    return min(1 + sqrt(1 / m + 1 / n) / 2, sqrt(volume(m, n) * (ln(2) + log_hypotheses) / 2))


def massart(m, log_hypotheses):
    return min(0.5, sqrt(log_hypotheses / (2 * m)))


def theorem1(risk, kl, m, delta, alpha, log_cover, divergence, log_hypotheses, n):
    d, v = max(kl, 2), volume(m, n)
    tail = 3 * sqrt((1 / m + 1 / n) * ln(2 * d / delta)) + 2 * sqrt(v)
    if divergence == "max":
        return risk + sqrt(2 * v * (2 * d + alpha + log_cover)) + tail
    spread = 2 * (2 * sqrt(d) + min(alpha, 2)) * absolute_limit(m, n, log_hypotheses)
    return risk + spread + sqrt(2 * v * log_cover) + tail


def corollary1(risk, kl, m, delta, epsilon, divergence, log_hypotheses, n):
    return theorem1(risk, kl, m, delta, m * epsilon, 0, divergence, log_hypotheses, n)


def theorem2(risk, m, delta, transductive, n):
    return risk + 2 * transductive + 3 * sqrt((1 / m + 1 / n) * ln(2 / delta)) + 2 * sqrt(volume(m, n))


def theorem3(risk, m, delta, beta, diamond, rademacher):
    outlier = min(delta / 2, 1 / m)
    u = 2 * rademacher + sqrt(ln(2 / outlier) / (2 * m))
    return risk + 2 * diamond + outlier + (1 / m + 2 * beta * u) * sqrt(m * ln(2 / delta) / 2)


def theorem4(risk, kl, m, delta, epsilon, log_eta, rademacher, sharpened):
    def at(d):
        beta = epsilon / (d + epsilon) if sharpened else 2 * epsilon
        return theorem3(risk, m, delta / d, beta, lemma4(2 * d, m, epsilon, log_eta), rademacher)

    low = start = ln(max(kl, 2))
    if sharpened:
        high = mp.mpf(60)
        for _ in range(90):  # ternary search
            left, right = (2 * low + high) / 3, (low + 2 * high) / 3
            low, high = (low, right) if at(exp(left)) < at(exp(right)) else (left, high)
    return min(at(exp(low)), at(exp(start)))


def theorem5(risk, kl, m, delta, epsilon):
    d = max(kl, 2)
    return risk + epsilon / 4 + sqrt((2 * d + ln(d / delta) + m * epsilon**2 / 8) / (2 * m))


def theorem6(risk, kl, m, delta, epsilon, log_prior_delta):
    d = max(kl, 2)
    return risk + 2 * epsilon + sqrt((2 * d + ln(2 * d / delta)) / (2 * m))


def lemma1(mu, m, n, alpha, log_cover):
    return sqrt((mu + alpha + log_cover) / 2 * volume(m, n))


def lemma2(mu, m, n, alpha, log_cover, absolute):
    return (sqrt(2 * mu) + alpha) * absolute + sqrt(log_cover / 2 * volume(m, n))


def lemma4(mu, m, epsilon, log_eta):
    inside = 2 * mu / m + 2 * epsilon**2 + 2 * epsilon * sqrt((ln(2 * m**2) - log_eta) / m)
    return sqrt(inside) + sqrt(2 / m) + 1 / m


def lemma5(mu, epsilon, d_inf):
    return min(epsilon * d_inf / sqrt(2 * mu), sqrt(epsilon * d_inf / 2))


def lemma6(mu, epsilon, sharpened):
    return epsilon / (mu + epsilon) if sharpened else min(2 * epsilon, lemma5(mu, epsilon, 1))


def lemma7(epsilon):
    return epsilon / 2


def gibbs_epsilon(g, m):
    return 2 * g / m


def gaussian_l1(sensitivity, sigma):
    return 2 * (2 * mp.ncdf(sensitivity / sigma / 2) - 1)


def gaussian_log_delta(u, epsilon):
    return ln(mp.ncdf(u / 2 - epsilon / u) - exp(epsilon) * mp.ncdf(-u / 2 - epsilon / u))


def mcallester(risk, kl, m, delta, sharpened):
    if sharpened:
        return risk + sqrt((kl + ln(2 * sqrt(m) / delta)) / (2 * m))
    return risk + sqrt((kl + ln(1 / delta) + 5 * ln(m) / 2 + 8) / (2 * m - 1))


def catoni_fixed(risk, kl, m, delta, rate):
    return min(1, (1 - exp(-rate * risk - (kl + ln(1 / delta)) / m)) / (1 - exp(-rate)))


def catoni(risk, kl, m, delta, ratio):
    rungs = range(int(ln(10**4 * m) / ln(ratio)))
    return min(catoni_fixed(risk, kl, m, delta / ((k + 1) * (k + 2)), ratio**k / m) for k in rungs)


def germain(risk, kl, m, delta, comparator, rate):
    if comparator == "catoni":
        return catoni_fixed(risk, kl, m, delta, rate)
    return min(1, risk + rate / 8 + (kl + ln(1 / delta)) / (rate * m))


def thiemann(risk, kl, m, delta, lam):
    return risk / (1 - lam / 2) + (kl + ln(2 * sqrt(m) / delta)) / (m * lam * (1 - lam / 2))


def finite_class(risk, m, delta, log_hypotheses):
    return kl_inverse(risk, (log_hypotheses + ln(1 / delta)) / m)


def donsker_varadhan(risks, m, delta, g, prior):
    weights = [mass / sum(prior) * exp(-g * risk) for mass, risk in zip(prior, risks, strict=True)]
    risk = mp.fdot(weights, risks) / sum(weights)
    return maurer(risk, -ln(sum(weights)) - g * risk, m, delta)


def majority_vote(gibbs_risk):
    return min(1, 2 * gibbs_risk)


def binomial_tail(errors, m, p):
    """Pr(binomial(m, p) <= errors), summed downward until the terms vanish."""
    term = total = mp.binomial(m, errors) * p**errors * (1 - p) ** (m - errors)
    for k in range(int(errors), 0, -1):
        if term <= total * 1e-30:
            break
        term *= k * (1 - p) / ((m - k + 1) * p)
        total += term
    return total
