"""Timing contenders side by side, and printing the result."""

import statistics
import time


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
    """Medians and ranges, with each row's time as a multiple of the first's."""
    print(f"\n| {title} | Median ms | Range | Against the first row |\n|---|---|---|---|")
    first = statistics.median(next(iter(times.values())))
    for name, values in times.items():
        median = statistics.median(values)
        spread = f"{min(values) * 1000:.0f}–{max(values) * 1000:.0f}"
        print(f"| {name} | {median * 1000:.1f} | {spread} | {median / first:.2f}× |", flush=True)
