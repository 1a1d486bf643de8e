package demo

// The texts of the sample files, as formats.

const chart = `<svg xmlns="http://www.w3.org/2000/svg" width="480" height="168" font-family="sans-serif" font-size="13">
<rect width="480" height="168" fill="#fff"/>
%s</svg>
`

const chartBar = `<text x="16" y="%d">%s</text><rect x="70" y="%d" width="%d" height="24" fill="#3b6fd4"/><text x="%d" y="%d">%d</text>
`

const report = `# %s

Thirteen weeks of sample orders, from data.csv.

![Orders by region](chart.svg)

| Region | Orders |
|---|--:|
%s
Week-to-week swings are as large as the gap between neighbouring regions, so
compare quarters rather than single weeks.
`

const codingReadme = `# %s

retry.py calls a function again after a failure, and waits longer each time.

    python3 -m unittest

- [x] Back off, with jitter
- [x] Give up after five attempts
- [ ] Honour the server's Retry-After
`

const retrySource = `"""Retry a call that may fail for a while."""
import random
import time


def retry(call, attempts=5, first=0.2, longest=10.0, sleep=time.sleep):
    """Return call()'s result, or raise its last error."""
    for attempt in range(attempts):
        try:
            return call()
        except ConnectionError:
            if attempt == attempts - 1:
                raise
            # Jitter keeps many clients from coming back at the same moment.
            sleep(random.uniform(0, min(longest, first * 2**attempt)))
`

const retryTest = `import unittest
from unittest.mock import Mock

from retry import retry


class RetryTest(unittest.TestCase):
    def test_recovers(self):
        call = Mock(side_effect=[ConnectionError, ConnectionError, "ok"])
        self.assertEqual(retry(call, sleep=Mock()), "ok")

    def test_gives_up(self):
        with self.assertRaises(ConnectionError):
            retry(Mock(side_effect=ConnectionError), sleep=Mock())
`

const draft = `# %s

*A sample draft for %s*

## Summary

Three things changed this quarter: orders now ship from two depots, returns are
booked on the day they arrive, and the help desk answers at weekends.

## Open questions

1. Who signs off the figures in the second section?
2. Should the appendix stay, or become a link?

> Keep it to one page, and put the decision first.
`

const findings = `# %s

The warnings in logs/service.log come in bursts, each just after a batch begins.

| Suspect | Verdict |
|---|---|
| The connection pool is too small | **Likely**: waits grow with the batch |
| The disk is full | No: it is under half used |

Next: raise the pool from 10 to 25, and compare a night's log.
`
