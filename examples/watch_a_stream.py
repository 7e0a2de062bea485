"""Raise an alarm when a stream stops behaving as it has learnt to expect.

A sensor follows a daily cycle, which a `ContinualSVGP` learns. On one day it gains an offset that
is small beside the cycle. The raw readings hide that, but the stream's residuals do not.
"""

import gpflow
import numpy as np

import gpflow_hetero as gh
from gpflow_hetero import cpd
from gpflow_hetero import likelihoods as lk

FAULT = 12


def readings(day, rng):
    hours = np.sort(rng.uniform(0, 24, 24))
    cycle = 10 * np.sin(np.pi * hours / 12) ** 3
    return hours, cycle + 1.0 * (day >= FAULT) + 0.4 * rng.normal(size=24)


def main():
    rng = np.random.default_rng(0)
    history = tuple(
        map(np.concatenate, zip(*(readings(day, rng) for day in range(5)), strict=True))
    )
    stream = gh.ContinualSVGP.from_data(
        *history, [lk.Gaussian()], num_inducing=50, kernels=gpflow.kernels.Matern32
    )
    stream.update(history)

    # Standardised residuals have a known scale, which is what the default prior assumes.
    detector, days = cpd.Detector(cpd.Real(slope=False), expected_length=1000), []
    for day in range(5, 16):
        hours, values = readings(day, rng)
        expected = stream.predict_outputs(hours)["y0"]
        residuals = (values - expected.mean()) / expected.stddev()
        surprise = -stream.update((hours, values), filtering=True).log_density.mean()
        print(f"day {day}: surprise {surprise:.2f} nats a reading")
        for alarm in detector.extend(residuals):
            days.append(day)
            print(f"  alarm, with probability {alarm.probability:.2f}")
    assert days[0] == FAULT


if __name__ == "__main__":
    main()
