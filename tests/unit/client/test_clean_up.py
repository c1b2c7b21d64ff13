import asyncio

import anyio
import pytest

from witnessbox.client.clean_up import to_the_end


@pytest.mark.parametrize(("protect", "steps"), [(to_the_end, 3), (lambda work: work, 0)])
def test_clean_up_finishes_in_a_scope_that_cancels_every_await(protect, steps):
    done = []

    async def clean_up():
        for step in range(3):
            await asyncio.sleep(0.001)
            done.append(step)

    async def main():
        with anyio.CancelScope() as scope:
            scope.cancel()
            await protect(clean_up())
        assert scope.cancelled_caught

    asyncio.run(main())
    assert len(done) == steps
