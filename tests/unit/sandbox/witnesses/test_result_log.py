"""What the operator is sent of a step that has not ended."""

import asyncio

from witnessbox.sandbox.witnesses.result_log import ResultLog
from witnessbox.wire.messages.job import Follow
from witnessbox.wire.messages.results import Ended, Outcome, Unfinished
from witnessbox.wire.transport.codec import decode


class RecordingChannel:
    def __init__(self):
        self.sent = []

    async def send(self, message):
        self.sent.append(message)

    async def send_frame(self, frame):
        self.sent.append(decode(frame))


def follow(request, outputs, *, until_the_last_is_sent=False):
    """Returns what is sent while a step's output so far takes each of these values, and the step then ends."""

    async def run():
        log, channel = ResultLog(), RecordingChannel()
        sending = asyncio.create_task(log.send_results(request, channel))
        for text in outputs:
            log.update_unfinished(lambda text=text: Outcome(0, stdout=text))
            await asyncio.sleep(0)
        while until_the_last_is_sent and Unfinished(Outcome(0, stdout=outputs[-1])) not in channel.sent:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        log.record(Outcome(0, 0))
        log.end(Ended())
        await sending
        return channel.sent

    return asyncio.run(asyncio.wait_for(run(), 30))


def test_an_operator_that_did_not_ask_gets_only_results():
    assert follow(Follow(), ["a", "ab"]) == [Outcome(0, 0)]


def test_the_last_output_is_sent_although_no_more_follows():
    sent = follow(Follow(with_unfinished=True), ["a", "ab", "abc"], until_the_last_is_sent=True)

    assert sent[-2:] == [Unfinished(Outcome(0, stdout="abc")), Outcome(0, 0)]


def test_a_loud_step_is_paced_and_its_result_does_not_wait():
    minutes_worth = "x" * 4_000_000

    sent = follow(Follow(with_unfinished=True), [minutes_worth, "more", "and more"])

    assert [type(message) for message in sent] == [Unfinished, Outcome]
