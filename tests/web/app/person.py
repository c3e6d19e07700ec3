"""A person at the start page, and a program that makes the same requests."""

import json
import time
import urllib.error
import urllib.request

PATIENCE = 300


def ask(address, route, body=None, **headers):
    """Return the status and the answer. With a body, the request is a POST."""
    data = None if body is None else json.dumps(body, default=str).encode()
    request = urllib.request.Request(address + route, data, headers)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        is_json = "json" in response.headers.get("content-type", "")
        return response.status, json.load(response) if is_json else response.read()


def until(address, holds):
    """Wait until the newest job satisfies a condition, and return it."""
    deadline = time.monotonic() + PATIENCE
    while not holds(job := ask(address, "jobs")[1][-1]):
        assert time.monotonic() < deadline, job
        time.sleep(0.1)
    return job


def ended(address):
    return until(address, lambda job: job["state"] not in ("waiting", "running"))


def do(address, kind, **fields):
    status, answer = ask(address, "start", {"order": {"kind": kind, **fields}})
    assert status == 200, answer
    return ended(address)


def choose(page, field, path):
    """Paste a file's path into the picker of a field, as Windows' "Copy as path" gives it."""
    page.click(f"button[name={field}]")
    page.wait_for_selector("#places button")
    page.fill("#path", f'"{path}"')
    page.press("#path", "Enter")
    page.click("#choose")


def card(page, kind, state="done"):
    found = page.locator(f".job[data-kind={kind}][data-state={state}]").first
    found.wait_for()
    return found
