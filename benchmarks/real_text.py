"""A trial's step of MiniLM on real sentences, in turn with that of a loop written by hand."""

import contextlib
import json
import re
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

from benchmarks.harness import parser_for
from tests.support.own_files import load_file

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
THREADS = 1


def download_model():
    return hf_hub_download(REPOSITORY, "onnx/model.onnx")


def tokenised(count=128):
    """Sentences of Python's language reference, each at its own length."""
    text = " ".join(" ".join(topics.values()).split())
    sentences = list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][^.*=|>]{20,}\.(?= )", text)))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding = None
    return [
        {"input_ids": one.ids, "attention_mask": one.attention_mask, "token_type_ids": one.type_ids}
        for one in map(tokenizer.compile().encode, sentences[:count])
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


def mean_steps_ms(base, requests, passes):
    """Both sides' mean step in each pass. They alternate, so that the machine's drift cancels.

    Two sessions of one model can differ by several per cent, so each pass has new ones.
    """
    loaders = [
        lambda: [load_file(**base)[1].step] * len(requests),
        lambda: steps_by_hand(base["model"], requests),
    ]
    for number in range(passes):
        order = -1 if number % 2 else 1
        sides = [load() for load in loaders[::order]]
        yield np.mean([list(map(time_ms, both)) for both in zip(*sides, strict=True)], 0)[::order]


def main():
    sentences, passes = (4, 2) if parser_for(__doc__).parse_args().tiny else (128, 8)
    model, requests = download_model(), tokenised(sentences)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        path = Path(folder, "requests.jsonl")
        path.write_text("".join(f"{json.dumps(one)}\n" for one in requests))
        base = {"model": model, "inputs": str(path), "intra_op": THREADS}
        pairs = np.array(list(mean_steps_ms(base, requests, passes)))
    print("milliseconds in numabench, and by hand:", pairs.round(2).tolist())
    logs = np.log(pairs[:, 0] / pairs[:, 1])
    interval = stats.t.interval(0.95, len(logs) - 1, logs.mean(), stats.sem(logs))
    ratio, low, high = np.exp([logs.mean(), *interval])
    print(f"numabench's step over the loop's: {ratio:.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main()
