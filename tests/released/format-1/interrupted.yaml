{"base": {"model": "plain.py:fixed", "args": {"jitter": 0.01}}, "vary": {"args.ms": [5]}, "measure": {"rounds": 4, "min_time": 0.1, "confirm": false}}
