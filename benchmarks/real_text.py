"""MiniLM on real sentences from a `.jsonl` file, against a loop that is written by hand.

python -m benchmarks.real_text runs   # what whole runs report, in turn with the loop
python -m benchmarks.real_text steps  # a trial's step, in turn with the loop's for each sentence

Both need the `tokenizers` package.
"""

import contextlib
import json
import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from scipy import stats
from tokenizers import Tokenizer

from benchmarks.harness import run
from tests.support.own_files import load_file

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES, THREADS, SECONDS, PAIRS = 128, 1, 4, 8


def tokenised():
    """Sentences of Python's language reference, each at its own length."""
    text = " ".join(" ".join(topics.values()).split())
    sentences = list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][^.*=|>]{20,}\.(?= )", text)))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    return [
        {"input_ids": one.ids, "attention_mask": one.attention_mask, "token_type_ids": one.type_ids}
        for one in map(tokenizer.encode, sentences[:SENTENCES])
    ]


def steps_by_hand(model, requests):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options)
    feeds = [{name: np.array([row]) for name, row in one.items()} for one in requests]
    steps = [partial(session.run, None, feed) for feed in feeds]
    for step in steps:
        step()
    return steps


def time_ms(step):
    began = time.perf_counter()
    step()
    return 1e3 * (time.perf_counter() - began)


def runs(base, requests):
    """Each pair is the mean step of a run, and that of whole passes by hand."""
    for _ in range(PAIRS):
        by_hand = steps_by_hand(base["model"], requests)
        summary, times_ms = run({"base": base, "measure": {"rounds": 1, "min_time": SECONDS}}), []
        while sum(times_ms) < 1e3 * SECONDS:
            times_ms += map(time_ms, by_hand)
        yield summary["variants"][0]["step_ms"]["mean"], np.mean(times_ms)


def steps(base, requests):
    """Each pair is of one pass, in which the two alternate so that the machine's drift cancels.

    Two sessions of one model can differ by several per cent, so each pair has new ones.
    """
    loaders = [
        lambda: [load_file(**base)[1].step] * len(requests),
        lambda: steps_by_hand(base["model"], requests),
    ]
    for pair in range(PAIRS):
        order = -1 if pair % 2 else 1
        sides = [load() for load in loaders[::order]]
        yield np.mean([list(map(time_ms, both)) for both in zip(*sides, strict=True)], 0)[::order]


def main(measure):
    model, requests = hf_hub_download(REPOSITORY, "onnx/model.onnx"), tokenised()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        path = Path(folder, "requests.jsonl")
        path.write_text("".join(f"{json.dumps(one)}\n" for one in requests))
        base = {"model": model, "inputs": str(path), "intra_op": THREADS}
        pairs = np.array(list(measure(base, requests)))
    print("milliseconds in numabench, and by hand:", pairs.round(2).tolist())
    logs = np.log(pairs[:, 0] / pairs[:, 1])
    interval = stats.t.interval(0.95, len(logs) - 1, logs.mean(), stats.sem(logs))
    print("numabench's step over the loop's:", np.exp([logs.mean(), *interval]).round(3))


if __name__ == "__main__":
    main({"runs": runs, "steps": steps}[sys.argv[1]])
