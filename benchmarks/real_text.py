"""MiniLM on real sentences from a `.jsonl` file, against a loop that is written by hand.

python -m benchmarks.real_text [PAIRS]  # needs the `tokenizers` package
"""

import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from scipy import stats
from tokenizers import Tokenizer

from benchmarks.harness import run

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES, THREADS, SECONDS = 128, 1, 4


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


def by_hand_ms(model, requests):
    """The mean step over whole passes, after one pass to warm up."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options)
    feeds = [{name: np.array([row]) for name, row in one.items()} for one in requests]
    passes_s = []
    while sum(passes_s[1:]) < SECONDS:
        began = time.perf_counter()
        for feed in feeds:
            session.run(None, feed)
        passes_s.append(time.perf_counter() - began)
    return 1e3 * statistics.mean(passes_s[1:]) / len(feeds)


def numabench_ms(model, path):
    base = {"model": model, "inputs": str(path), "intra_op": THREADS}
    summary = run({"base": base, "measure": {"rounds": 1, "min_time": SECONDS}})
    return summary["variants"][0]["step_ms"]["mean"]


def main(pairs="8"):
    model, requests = hf_hub_download(REPOSITORY, "onnx/model.onnx"), tokenised()
    logs = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "requests.jsonl")
        path.write_text("".join(f"{json.dumps(one)}\n" for one in requests))
        for _ in range(int(pairs)):
            ours, theirs = numabench_ms(model, path), by_hand_ms(model, requests)
            print(f"numabench {ours:.2f} ms, by hand {theirs:.2f} ms", flush=True)
            logs.append(np.log(ours / theirs))
    interval = stats.t.interval(0.95, len(logs) - 1, np.mean(logs), stats.sem(logs))
    print("numabench's step over the loop's:", np.exp([np.mean(logs), *interval]).round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
