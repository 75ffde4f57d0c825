"""`neuro-net serve` as a process, and its two ports as sources of the same raw events."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import grpc
import psutil

from neuro_net.events import Decision, Turn
from neuro_net.transports.grpc.codec import decode_event, encode
from neuro_net.v1 import agents_pb2 as pb
from neuro_net.v1.agents_pb2_grpc import AgentsStub

ALARMS = ("Traceback", '  File "', "Task was destroyed", "never retrieved", "never awaited", "Unclosed")


@dataclass
class Served:
    process: psutil.Process
    log: Path
    stub: AgentsStub
    web: aiohttp.ClientSession

    def usage(self):
        process = self.process
        return {
            "MB": round(process.memory_info().rss / 1e6),
            "threads": process.num_threads(),
            "descriptors": process.num_fds(),
            "CPU s": round(sum(process.cpu_times()[:2])),
        }

    async def grpc(self, network, **fields):
        """Unlike Client, this passes on a second ending, and fails without any."""
        fields["decisions"] = [Decision(**each) for each in fields.get("decisions", ())]
        request = encode(Turn(network, **fields), pb.ChatRequest)
        call, ending = self.stub.Chat(request, timeout=fields.get("timeout")), None
        try:
            async for message in call:
                ending = message.WhichOneof("event")
                yield decode_event(message).to_json()
        except grpc.aio.AioRpcError as error:
            is_late = error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and "timeout" in fields
            if not is_late and ending != "error":
                raise
            if ending not in ("final", "error"):
                yield {"type": "error", "code": "timeout"}  # gRPC itself ends a call at its deadline.
        finally:
            call.cancel()

    async def http(self, network, **fields):
        async with self.web.post(f"/v1/agents/{network}/stream", json=fields) as response:
            if response.status != 200:
                body = await response.json()
                yield {"type": "error"} | (body["error"] if isinstance(body.get("error"), dict) else body)
                return
            async for line in response.content:
                if line.startswith(b"data: "):
                    yield json.loads(line[6:])


@asynccontextmanager
async def serving(project, *flags, open_files=None):
    """The server must stop cleanly, and leave no alarm in its log."""
    log = project.root / "server.log"
    command = (sys.executable, "-m", "neuro_net", "serve", project.registries, "--grpc-port", "0", *flags)
    if open_files:  # Not with preexec_fn, whose fork is unsafe beside gRPC's threads.
        command = ("sh", "-c", f'ulimit -Sn {open_files} && exec "$@"', "sh", *command)
    with log.open("wb") as stream:
        process = await asyncio.create_subprocess_exec(
            *command, stdout=asyncio.subprocess.PIPE, stderr=stream
        )
    try:
        words = (await process.stdout.readline()).decode().split()
        assert words, log.read_text()
        connector, patience = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
        async with (
            grpc.aio.insecure_channel(words[6], [("grpc.max_receive_message_length", -1)]) as channel,
            aiohttp.ClientSession(
                words[11], connector=connector, timeout=patience, read_bufsize=2**18
            ) as web,
        ):
            yield Served(psutil.Process(process.pid), log, AgentsStub(channel), web)
        process.terminate()
        async with asyncio.timeout(25):  # Less than the grace, which a forgotten turn would use up.
            assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
    text = log.read_text()
    for alarm in ALARMS:
        assert (at := text.find(alarm)) < 0, text[max(at - 300, 0) : at + 2000]
