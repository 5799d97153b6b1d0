"""Timing contenders side by side, and printing the result."""

import statistics
import time

import numpy as np


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def interleave(contenders, rounds):
    """Each contender's results over `rounds`, after one that warms up. Taking turns spreads the machine's noise."""
    results = {name: [] for name in contenders}
    for turn in range(rounds + 1):
        for name, contender in contenders.items():
            results[name].append(contender(turn))
    return {name: values[1:] for name, values in results.items()}


def table(title, times):
    """With under a hundred times, the 99th percentile is about the worst of them."""
    print(f"\n| {title} | Median ms | 99th percentile | Against the first row |\n|---|---|---|---|")
    first = statistics.median(next(iter(times.values())))
    for name, values in times.items():
        median, high = np.percentile(values, (50, 99))
        print(f"| {name} | {median * 1000:.1f} | {high * 1000:.1f} | {median / first:.2f}× |", flush=True)
