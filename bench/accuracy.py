"""Through HTTP: agreement with the SAMCL authors' masks, and how many unseen pictures are routed rightly."""

import subprocess
from collections import Counter

import numpy as np

import evermask
from bench.live import COMMAND, RELEASE, agreement, needs_data, pictures, release_cases, server_process
from bench.synthetic import random_module_file
from evermask_registry.backbone import SAM_VIT_B

DOMAINS = ("polyps", "lesions", "camouflage", "cracks", "roads", "photos")
EXAMPLES = 20


def parity():
    with server_process() as (url, _), evermask.Client(url) as client:
        subprocess.run([*COMMAND, "modules", "import", RELEASE, "--url", url], check=True, capture_output=True)
        ious = [agreement(client, case) for case in release_cases() if case["module"]]
        print(f"On {client.ready().device}")
    print(f"{len(ious)} cases with a module: mean IoU {np.mean(ious):.4f}, least {min(ious):.4f}", flush=True)


def routing():
    # Routing never looks at a module's weights. A paper module has no tail to run until it is clicked.
    file = random_module_file(SAM_VIT_B, "paper").to_bytes()
    with server_process() as (url, _), evermask.Client(url) as client:

        def routes(domain):
            replies = map(client.encode, pictures(domain, "test"))
            return Counter(reply.module.name if reply.module else "photos" for reply in replies)

        for domain in DOMAINS:
            examples = pictures(domain, "train")[:EXAMPLES]
            client.add_examples("none", examples) if domain == "photos" else client.push(domain, file, examples)
            if domain == "polyps":
                print(f"With only polyps registered, the photos go to {dict(routes('photos'))}", flush=True)
        found = {domain: routes(domain) for domain in reversed(DOMAINS)}
    for domain, counts in found.items():
        print(f"{domain}: {dict(counts)}")
    right, total = sum(found[domain][domain] for domain in found), sum(counts.total() for counts in found.values())
    print(f"Routed rightly: {right} of {total}, {right / total:.1%}")


if __name__ == "__main__":
    needs_data()
    parity()
    routing()
