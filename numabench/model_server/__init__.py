"""An HTTP server for one model, which speaks the Open Inference Protocol.

`front` takes the requests and queues them. Each `instance` is a process with its own copy of the
model, which takes requests from that queue whenever it is idle. The package needs nothing of
numabench: trials run it, and exports copy it, beside a `server.json` and a `load_model.py`.
"""
