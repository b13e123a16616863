import asyncio

from nodefacts_master.reconcile.queue import Lane, WorkQueue


def test_a_repair_does_not_wait_for_a_relabel():
    async def scenario():
        queue, started, never = WorkQueue(lambda: 3), asyncio.Queue(), asyncio.Event()

        async def work(name):
            started.put_nowait(name)
            await never.wait()

        for number in range(100):
            queue.add(f"n{number}", Lane.BULK)
        running = asyncio.create_task(queue.run(work))
        names = [await started.get() for _ in range(3)]
        queue.add("n99", Lane.REPAIR)
        names.append(await started.get())
        running.cancel()
        return names, len(queue)

    assert asyncio.run(scenario()) == (["n0", "n1", "n2", "n99"], 100)
