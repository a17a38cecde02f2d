"""The untruncated distributions behind priors.

Importing scipy.stats adds two thirds to a prediction's start-up, so only the rarer densities come from it,
when a fit or a plot asks for them. The rest is scipy.special, mended far into the tails, which normal
scores reach.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from nlmebma.arrays import Floats

_HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class Family:
    """Functions of (x or a probability, *arguments), named as in scipy.stats."""

    logpdf: Callable[..., Floats]
    cdf: Callable[..., Floats]
    sf: Callable[..., Floats]
    ppf: Callable[..., Floats]
    isf: Callable[..., Floats]


def _normal_logpdf(x: Floats, mean: float, sd: float) -> Floats:
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd) - _HALF_LOG_2PI


def _lognormal_logpdf(x: Floats, log_median: float, sd: float) -> Floats:
    return np.where(x > 0, _normal_logpdf(np.log(x), log_median, sd) - np.log(x), -np.inf)


def _logpdf(name: str, x: Floats, *shapes: float, loc: float = 0, scale: float = 1) -> Floats:
    from scipy import stats

    return getattr(stats, name).logpdf(x, *shapes, loc, scale)


def _t_cdf(t: Floats, df: float) -> Floats:
    """Return the t's CDF; `stdtr` alone loses digits next to the centre of a Cauchy."""
    return np.arctan2(1, -t) / np.pi if df == 1 else special.stdtr(df, t)


def _t_ppf(p: Floats, df: float) -> Floats:
    """Invert the t's CDF; `stdtrit` alone overflows to the wrong sign far into the tail."""
    power_law = -np.sqrt(df) * np.exp(-(np.log(p) + np.log(df) + special.betaln(0.5, df / 2)) / df)
    return np.where(power_law < -1e7 * np.sqrt(df), power_law, special.stdtrit(df, p))


def _unit_beta_ppf(p: Floats, a: float, b: float) -> Floats:
    """Invert the beta's CDF; `betaincinv` alone gives NaN far into the tail."""
    power_law = np.exp((np.log(p) + np.log(a) + special.betaln(a, b)) / a)
    return np.where(power_law * b < 1e-13, power_law, special.betaincinv(a, b, p))


FAMILIES = {
    "normal": Family(
        _normal_logpdf,
        cdf=lambda x, mean, sd: special.ndtr((x - mean) / sd),
        sf=lambda x, mean, sd: special.ndtr((mean - x) / sd),
        ppf=lambda p, mean, sd: mean + sd * special.ndtri(p),
        isf=lambda p, mean, sd: mean - sd * special.ndtri(p),
    ),
    "lognormal": Family(
        _lognormal_logpdf,
        cdf=lambda x, mean, sd: special.ndtr((np.log(x) - mean) / sd),
        sf=lambda x, mean, sd: special.ndtr((mean - np.log(x)) / sd),
        ppf=lambda p, mean, sd: np.exp(mean + sd * special.ndtri(p)),
        isf=lambda p, mean, sd: np.exp(mean - sd * special.ndtri(p)),
    ),
    "gamma": Family(
        lambda x, shape, rate: _logpdf("gamma", x, shape, scale=1 / rate),
        cdf=lambda x, shape, rate: special.gammainc(shape, rate * x),
        sf=lambda x, shape, rate: special.gammaincc(shape, rate * x),
        ppf=lambda p, shape, rate: special.gammaincinv(shape, p) / rate,
        isf=lambda p, shape, rate: special.gammainccinv(shape, p) / rate,
    ),
    "student-t": Family(
        lambda x, df, location, scale: _logpdf("t", x, df, loc=location, scale=scale),
        cdf=lambda x, df, location, scale: _t_cdf((x - location) / scale, df),
        sf=lambda x, df, location, scale: _t_cdf((location - x) / scale, df),
        ppf=lambda p, df, location, scale: location + scale * _t_ppf(p, df),
        isf=lambda p, df, location, scale: location - scale * _t_ppf(p, df),
    ),
    "beta": Family(
        lambda x, a, b, low, high: _logpdf("beta", x, a, b, loc=low, scale=high - low),
        cdf=lambda x, a, b, low, high: special.betainc(a, b, (x - low) / (high - low)),
        sf=lambda x, a, b, low, high: special.betainc(b, a, (high - x) / (high - low)),
        ppf=lambda p, a, b, low, high: low + (high - low) * _unit_beta_ppf(p, a, b),
        isf=lambda p, a, b, low, high: high - (high - low) * _unit_beta_ppf(p, b, a),
    ),
}
