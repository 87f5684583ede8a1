"""Follow a workspace's events with nothing but ZeroMQ and CBOR.

Usage: python subscribe.py SOCKET [KIND]...    SOCKET is `socket` in `hive status --json`.
"""

import sys

import cbor2
import zmq

WAIT_S = 5

address, *kinds = sys.argv[1:]
socket = zmq.Context().socket(zmq.REQ)
socket.req_relaxed = socket.req_correlate = True  # so that an unanswered request can be repeated
socket.connect(address)

cursor = None
while True:
    socket.send(cbor2.dumps({"command": "events", "args": {"since": cursor, "kinds": kinds, "wait": WAIT_S}}))
    if not socket.poll((WAIT_S + 1) * 1000):
        continue  # the daemon is restarting: ask again from the same cursor
    reply = cbor2.loads(socket.recv())
    if "error" in reply:
        sys.exit(reply["error"]["message"])
    for event in reply["result"]["events"]:
        print(event["position"], event["kind"], event["summary"], flush=True)
    cursor = reply["result"]["cursor"]
